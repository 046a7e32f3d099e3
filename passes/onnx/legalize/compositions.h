// Operators written in terms of others, for opsets that lack them, for element types that have no
// kernel, and for the cases that ONNX Runtime gets wrong.
#pragma once

#include <concepts>
#include <unordered_map>

#include "ir/ops.h"
#include "passes/onnx/legalize/operator_table.h"

namespace symport::legal {

// A value that knows its builder, so that formulas read as formulas.
class Formula : public Value {
 public:
  Formula(Builder& g, Value value) : Value(value), g_(&g) {}

  Builder& builder() const { return *g_; }
  Formula with(Value value) const { return {*g_, value}; }
  // The operand in this value's element type.
  Formula like(Value other) const { return with(other).to(dtype()); }
  Formula like(double number) const { return with(g_->scalar(number, dtype())); }
  Formula like(const Dim& size) const { return like(g_->dim(size)); }

  Formula to(DType dtype) const { return with(cast(*g_, *this, dtype)); }
  Formula reshaped(const Shape& shape) const { return with(reshape(*g_, *this, shape)); }
  Formula unsqueezed(const Ints& axes) const { return with(unsqueeze(*g_, *this, axes)); }
  Formula gathered(int64_t axis, Value indices) const {
    return with(g_->op("Gather", {*this, indices}, {{"axis", axis}}));
  }
  Formula reduced(const std::string& op, const Ints& axes, bool keep_dims = true) const {
    return with(reduce(*g_, op, *this, axes, keep_dims));
  }
  Formula operator()(std::string op) const { return with(g_->op(std::move(op), {*this})); }
  Formula operator()(std::string op, const auto& other) const {
    return with(g_->op(std::move(op), {*this, like(other)}));
  }
  // For a bool.
  Formula choose(const Formula& yes, const auto& no) const {
    return with(g_->op("Where", {*this, yes, yes.like(no)}));
  }

  Formula operator+(const auto& other) const { return (*this)("Add", other); }
  Formula operator-(const auto& other) const { return (*this)("Sub", other); }
  Formula operator*(const auto& other) const { return (*this)("Mul", other); }
  Formula operator/(const auto& other) const { return (*this)("Div", other); }
  Formula operator<(const auto& other) const { return (*this)("Less", other); }
  Formula operator>(const auto& other) const { return (*this)("Greater", other); }
  Formula operator-() const { return (*this)("Neg"); }

 private:
  Builder* g_;
};

// The node to be replaced.
struct Site {
  Formula operator[](size_t input) const { return {g, node.input(input)}; }
  bool has(size_t input) const { return static_cast<bool>(node.input(input)); }
  bool flag(std::string_view name) const { return attributes.integer(name, 0) != 0; }
  Formula number(double value) const { return (*this)[0].like(value); }
  Formula counting(const Dim& count) const { return {g, iota(g, count)}; }
  // The same operator, with the same attributes unless others are given.
  Values again(const Values& inputs) const { return again(inputs, attributes); }
  Values again(const Values& inputs, Attributes changed) const {
    return g.op(node.op(), inputs, std::move(changed), Outputs{node.outputs().size()});
  }
  Attributes without(std::initializer_list<std::string_view> names) const;

  Builder& g;
  const Node& node;
  const Attributes& attributes;
  int opset;
};

struct Composition {
  // Gives the node's outputs, or nothing if this node cannot be composed. What it builds is
  // legalized in turn, so it must be nearer to legal than the node was.
  Values (*compose)(const Site& site);
  // Whether ONNX Runtime would fail on the node, or be wrong, although the node is valid.
  bool (*trips_runtime)(const Site& site) = nullptr;
};

inline bool always(const Site&) { return true; }

using Compositions = std::unordered_map<std::string, Composition>;

void add_activations(Compositions& all);
void add_transcendentals(Compositions& all);
void add_integer_arithmetic(Compositions& all);
void add_layout(Compositions& all);
void add_reductions(Compositions& all);
void add_layers(Compositions& all);
void add_products(Compositions& all);
void add_recurrent(Compositions& all);
void add_sampling(Compositions& all);
void add_detection(Compositions& all);
void add_random(Compositions& all);

// ONNX Runtime has no kernels for the region operators as this opset defines them.
constexpr int kFirstOpsetWithoutRegions = 22;
bool lacks_region_kernel(const Site& site);
// A region operator's result, from a loop body that scans one pooled region.
Value stack_regions(const Site& site, const Builder::LoopBody& pool);

// log(1 + x), accurate for small x.
Formula log_one_plus(const Formula& x);
Formula flipped(const Formula& x, int64_t axis);
// Pads one axis with a constant, zero if it is absent. A negative amount crops.
Formula padded(const Formula& x, int64_t axis, const Dim& before, const Dim& after,
               Value fill = {});
// A vector as a tensor of this rank that extends along one axis.
Formula along_axis(const Formula& vector, int64_t axis, int64_t rank);

}  // namespace symport::legal
