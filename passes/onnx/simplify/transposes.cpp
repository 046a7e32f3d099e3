// Transposes that cancel, or that a matrix product can make by itself.
#include "ir/ops.h"
#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

Ints permutation_of(const Node& node) {
  const Ints axes = all_axes(node.input(0).rank());
  return node.attributes.integers("perm", {axes.rbegin(), axes.rend()});
}

Ints composed(const Node& first, const Node& second) {
  const Ints inner = permutation_of(first);
  Ints axes = permutation_of(second);
  for (int64_t& axis : axes) axis = inner.at(axis);
  return axes;
}

bool merge_transposes(Rewriter& g, Node& node) {
  const Node* inner = made_by(node.input(0), "Transpose");
  return inner && g.replace(node, transpose(g, inner->input(0), composed(*inner, node)));
}

bool merge_transposes_across_elementwise(Rewriter& g, Node& node) {
  const Node* middle = made_only_for_user(node.input(0));
  const std::optional<size_t> place = middle ? only_tensor_operand(*middle) : std::nullopt;
  const Node* first = place ? made_only_for_user(middle->input(*place), "Transpose") : nullptr;
  if (!first) return false;
  const Value moved = transpose(g, first->input(0), composed(*first, node));
  g.set_origin(middle->origin);
  return g.replace(node,
                   g.op(middle->op(), with(middle->inputs(), *place, moved), middle->attributes));
}

bool transpose_in_gemm(Rewriter& g, Node& node) {
  if (node.input(0).rank() != 2 || node.input(1).rank() != 2) return false;
  if (!is_floating(node.output().dtype())) return false;
  Values inputs = node.inputs();
  Attributes attributes = node.attributes;
  for (const size_t place : {0, 1}) {
    const Node* inner = made_by(inputs[place], "Transpose");
    if (!inner || permutation_of(*inner) != Ints{1, 0}) continue;
    const char* flag = place == 0 ? "transA" : "transB";
    attributes.set({flag, attributes.integer(flag, 0) == 0});
    inputs[place] = inner->input(0);
  }
  return inputs != node.inputs() && g.replace(node, g.op("Gemm", inputs, attributes));
}

}  // namespace

void register_transposes(Rules& rules) {
  rules.add({"Transpose"}, merge_transposes);
  rules.add({"Transpose"}, merge_transposes_across_elementwise);
  rules.add({"Gemm"}, transpose_in_gemm);
}

}  // namespace symport::simplify
