// The nodes of an ATen-level graph that are not PyTorch operators, and the marks that they carry.
//
// An operator is "aten::name" with a signature and one input for each argument of its schema. Its
// attribute kAliases gives, for each output, the input whose memory it shares (or -1), and kWrites
// lists the inputs that it writes to.
#pragma once

#include <string>

#include "ir/graph.h"

namespace symport::aten {

// None without an attribute "value". A bool is an integer with the attribute "bool".
inline constexpr const char* kConstant = "prim::Constant";
inline constexpr const char* kList = "prim::ListConstruct";  // tuples too
inline constexpr const char* kUnpack = "prim::ListUnpack";
// (condition) with the graphs "then" and "else".
inline constexpr const char* kIf = "prim::If";
// (count, condition, carried...) with the graph "body": (index, carried...) -> (condition,
// carried...).
inline constexpr const char* kLoop = "prim::Loop";
// A Python callable that is kept whole. Its attributes are those of the node that it becomes.
inline constexpr const char* kFunction = "python::Function";
// (value): it left the graph as a Python or C++ object. See exporter/trace/trace.h.
inline constexpr const char* kEscape = "symport::escape";
// (value, like): the value in the element type of a tensor that it is written to.
inline constexpr const char* kStoredAs = "symport::stored_as";

inline constexpr const char* kAliases = "aliases";
inline constexpr const char* kWrites = "writes";
// On a kFunction that drew random numbers, so that its results are no oracle.
inline constexpr const char* kRandom = "random";
// On an operator whose parts ran under autocast: the name of the least precise type among them.
inline constexpr const char* kAutocast = "autocast";

// Inserts ATen-level nodes before one place, with one origin.
class Writer {
 public:
  Writer(Node& before, std::shared_ptr<const Origin> origin)
      : before_(&before), origin_(std::move(origin)) {}

  Model& model() const { return before_->graph().model(); }
  Node& node(std::string op, const Values& inputs, Attributes attributes = {}) const;
  // A call with one result, its arguments given by name.
  Value call(std::string op, const std::vector<std::pair<std::string, Value>>& arguments,
             std::string overload = {}) const;

  Value none() const;
  Value boolean(bool value) const;
  Value integer(int64_t value) const;
  Value real(double value) const;
  Value text(std::string value) const;
  Value list(const Values& items) const;

 private:
  Node* before_;
  std::shared_ptr<const Origin> origin_;
};

// The integer that a kConstant gives, if it is one.
std::optional<int64_t> constant_integer(Value value);

// The kUnpack that takes this list apart; null if there is none.
const Node* unpacking_of(Value list);

// The outputs that the trace saw as tensors, with the pieces of a list in its place.
Values traced_results(const Node& node);

// A complex tensor is stored as a real one with a last axis of 2. Other types stay as they are.
Type as_stored(Type type);

// A copy of the node on other inputs, with new outputs of the same types and no subgraphs.
Node& copy_node(const Node& node, Node& before, const Values& inputs);

}  // namespace symport::aten
