// Expansions that a later operator would make by itself.
#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

// The smaller tensor that a value repeats, or absent.
Value unexpanded(Rewriter& g, Value value) {
  if (const Node* expansion = made_by(value, "Expand")) return expansion->input(0);
  const Node* fill = made_by(value, "ConstantOfShape");
  if (!fill || !fill->attributes.has("value")) return {};
  const Tensor& element = fill->attributes.tensor("value");
  return g.constant(Tensor::from_bytes(element.dtype(), {}, element.load().data));
}

bool leave_to_broadcasting(Rewriter& g, Node& node) {
  // A node of very many operands would make this quadratic.
  constexpr size_t kMostOperands = 3;
  if (node.inputs().size() > kMostOperands) return false;
  bool changed = false;
  for (size_t place = 0; place < node.inputs().size(); ++place) {
    const Value source = unexpanded(g, node.input(place));
    if (!source) continue;
    const Values inputs = with(node.inputs(), place, source);
    Shape shape;
    for (const Value input : inputs) shape = broadcast(shape, input.shape());
    if (shape == node.output().shape()) changed = g.rewire(node, inputs);
  }
  return changed;
}

// Works on fewer elements, and brings the Expand nearer to an operator that absorbs it.
bool expand_afterwards(Rewriter& g, Node& node) {
  const std::optional<size_t> place = only_tensor_operand(node);
  const Node* expansion = place ? made_only_for_user(node.input(*place), "Expand") : nullptr;
  if (!expansion) return false;
  const Value small =
      g.op(node.op(), with(node.inputs(), *place, expansion->input(0)), node.attributes);
  return g.replace(node, g.op("Expand", {small, expansion->input(1)}));
}

bool merge_expansions(Rewriter& g, Node& node) {
  const Value source = unexpanded(g, node.input(0));
  const std::optional<Shape>& target = node.input(1).as_dims();
  return source && target && broadcast(source.shape(), *target) == node.output().shape() &&
         g.rewire(node, {source, node.input(1)});
}

// A column times a row, as rotary embeddings make their angles. The product repeats them anyway.
bool multiply_outer_product(Rewriter& g, Node& node) {
  const Value column = node.input(0);
  const Value row = node.input(1);
  const bool is_outer =
      column.rank() >= 2 && row.rank() >= 2 && column.dim(-1) == 1 && row.dim(-2) == 1;
  return is_outer && made_by(column, "Expand") && g.replace(node, g.op("Mul", {column, row}));
}

}  // namespace

void register_broadcasts(Rules& rules) {
  rules.add({"MatMul"}, multiply_outer_product);
  rules.add(kBroadcastingOps, leave_to_broadcasting);
  rules.add(kBroadcastingOps, expand_afterwards);
  rules.add(kUnaryOps, expand_afterwards);
  rules.add({"Expand"}, merge_expansions);
}

}  // namespace symport::simplify
