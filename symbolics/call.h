#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "symbolics/operand.h"

namespace symport {

// Something that the graph takes for granted. The exporter probes where it does not hold.
struct Assumption {
  Value condition;  // a bool scalar
  std::string text;
  std::shared_ptr<const Origin> origin;
};

// What all calls of one lowering share.
struct CallContext {
  Builder& builder;
  DType default_float = DType::Float32;
  std::vector<Assumption> assumptions = {};
};

// One use of a PyTorch operator. Arguments go by their names in the operator's schema, and a getter
// that cannot give what is asked raises Unsupported with the argument's name.
class Call {
 public:
  Call(CallContext& context, const Node& node, Operands arguments);

  const std::string& name() const { return node_->op(); }  // such as "aten::add"
  const std::string& overload() const { return node_->signature->overload; }
  const Node& node() const { return *node_; }
  size_t output_count() const { return node_->outputs().size(); }
  DType default_float() const { return context_->default_float; }

  const Operands& arguments() const { return arguments_; }
  const Operand& at(size_t position) const { return arguments_.at(position); }
  const Operand& operator[](std::string_view name) const;
  // False if this overload lacks the argument, or if it is None.
  bool has(std::string_view name) const;
  // The same call with another value for one argument.
  Call with(std::string_view name, Operand operand) const;

  // A number becomes a scalar: bool, int64, or the default floating type.
  Value tensor(std::string_view name) const;
  Value tensor(std::string_view name, DType dtype) const;
  Value optional_tensor(std::string_view name) const;  // absent unless has(name)
  Values tensors(std::string_view name) const;         // a None item is absent
  // torch.result_type of these arguments.
  DType promoted(std::initializer_list<std::string_view> names) const;

  // Integers that may be symbolic. One int stands for a list of one.
  Dim size(std::string_view name) const;
  Shape sizes(std::string_view name) const;

  // Constants. A symbolic integer is fixed at the example's value, as an Assumption.
  int64_t integer(std::string_view name) const;
  Ints integers(std::string_view name) const;
  double real(std::string_view name) const;
  Reals reals(std::string_view name) const;
  bool flag(std::string_view name) const;  // false unless has(name)
  const std::string& text(std::string_view name) const;
  std::optional<DType> dtype(std::string_view name) const;  // nothing unless has(name)

  // Made non-negative. As in PyTorch, a tensor with no axes accepts 0 and -1.
  int64_t axis(std::string_view name, Value of) const { return axis(name, of.rank()); }
  int64_t axis(std::string_view name, int64_t rank) const;
  Ints axes(std::string_view name, Value of) const;

  // For an operator that acts one way or another by a size, as squeeze does. Answers by proof if
  // there is one, and otherwise as in the example, with an Assumption.
  bool decide_equal(const Dim& a, const Dim& b) const;
  // The constant that `dim` is, or else the example's value, with an Assumption.
  int64_t fix(const Dim& dim) const;

  // A number, or an integer tensor of one element, as an integer that may be symbolic.
  Dim to_dim(const Operand& operand) const;
  Value to_tensor(const Operand& operand) const;

 private:
  const Operand* find(std::string_view name) const;
  const Operand& expect(std::string_view name, bool (*test)(const Operand&),
                        std::string_view wanted) const;
  int64_t example_of(const Dim& dim) const;

  CallContext* context_;
  const Node* node_;
  Operands arguments_;
};

}  // namespace symport
