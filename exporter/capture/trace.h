#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "exporter/program.h"
#include "ir/graph.h"

namespace symport {

// A place where a traced value became a Python or C++ object, so that the trace took it as fixed.
struct Escape {
  enum class Kind : uint8_t {
    Branch,    // its truth was asked
    Number,    // item(), int(), len() and their kin
    Array,     // tolist(), numpy()
    Captured,  // a call that is kept whole read it, and not as an argument
  };

  Kind kind;
  Node* node;  // an aten::kEscape
  Site site;
  size_t ordinal;        // what Steering::forced knows it by
  double number = 0;     // of a Branch or a Number
  bool is_real = false;  // the Number is a float
  at::Tensor array = {};
};

// On the node of a Branch: what the model was told.
inline constexpr const char* kAnswer = "answer";

// How to trace.
struct Steering {
  // Whether a Function or a custom operator, by its key, becomes one node rather than its body.
  std::function<bool(const std::string& key)> keeps_whole = {};
  // Answers to give at escapes, by ordinal, in place of the true ones.
  std::map<size_t, double> forced = {};
  int seed = 0;
  // Copy every tensor into Trace::values, and watch all memory for writes behind PyTorch's back.
  bool diagnose = false;
  // Answers to give at the escapes of kind Branch, one after another.
  std::vector<bool> route = {};
  // A forced number may be the count of a loop. Past this many values, each operator raises.
  size_t most_values = SIZE_MAX;
};

// A tensor that forward wrote to or replaced, and that the next call would find changed.
struct State {
  std::string name;
  Value before;
  at::Tensor after;
};

// Memory changed, or was read, where no operator shows it.
struct HiddenAccess {
  std::string function;  // the key of the innermost Function, if any
  Location location;
};

// One run of a program as an ATen-level graph, with mutation. Types are those of this run.
struct Trace {
  std::unique_ptr<Model> model = std::make_unique<Model>();
  AtenTensors inputs;
  // The graph's outputs are these results, then each state's final value.
  AtenTensors results;
  std::vector<State> states;
  std::vector<Escape> escapes;
  std::vector<HiddenAccess> hidden;
  // The key of the innermost Function or custom operator whose body a node is in.
  std::unordered_map<const Origin*, std::string> enclosing;
  std::unordered_map<Value, at::Tensor> values;
  // The model raised in a forced run; the graph ends there.
  bool raised = false;
  // It did not mean to, and may get further on other inputs or when it is not traced.
  bool stumbled = false;
  // The operators that raised. Unless the trace ends there, the model caught that.
  std::vector<Origin> rejected_calls;
  // Whether any Function or custom operator was recorded, by its body or whole.
  bool has_functions = false;

  std::string function_of(const Node& node) const {
    const auto found = enclosing.find(node.origin.get());
    return found == enclosing.end() ? std::string() : found->second;
  }
};

// Raises ProgramError if the model does, unless answers are forced.
Trace trace(Program& program, const AtenTensors& inputs, const Steering& steering);

}  // namespace symport
