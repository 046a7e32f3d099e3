// Nodes that give back their input.
#include <algorithm>

#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

// For the operators that change nothing when they keep the type.
bool drop_if_type_stays(Rewriter& g, Node& node) {
  return node.outputs().size() == 1 && node.output().type() == node.input(0).type() &&
         g.replace(node, node.input(0));
}

bool drop_whole_slice(Rewriter& g, Node& node) {
  const std::optional<Ints> steps = node.input(4) ? literal_integers(node.input(4)) : Ints{};
  return steps && std::ranges::all_of(*steps, [](int64_t step) { return step > 0; }) &&
         drop_if_type_stays(g, node);
}

bool drop_empty_padding(Rewriter& g, Node& node) {
  return uniform_literal(node.input(1)) == 0 && g.replace(node, node.input(0));
}

bool drop_single_operand(Rewriter& g, Node& node) {
  return node.inputs().size() == 1 && g.replace(node, node.input(0));
}

bool drop_inactive_dropout(Rewriter& g, Node& node) {
  const bool is_active = node.input(2) && uniform_literal(node.input(2)) != 0;
  const bool mask_is_used = node.outputs().size() > 1 && !node.output(1).uses().empty();
  return !is_active && !mask_is_used && g.replace(node, node.input(0));
}

// A condition can become a constant when weights are folded.
bool inline_known_branch(Rewriter& g, Node& node) {
  const std::optional<double> condition = uniform_literal(node.input(0));
  if (!condition) return false;
  const Graph& taken = node.attributes.graph(*condition != 0 ? "then_branch" : "else_branch");
  for (Node* inner : taken.nodes()) inner->move_before(node);
  return g.replace(node, Values(taken.outputs()));
}

}  // namespace

void register_no_ops(Rules& rules) {
  rules.add({"Cast", "CastLike", "Expand", "Split", "Tile"}, drop_if_type_stays);
  rules.add({"ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"},
            drop_if_type_stays);
  rules.add({"Slice"}, drop_whole_slice);
  rules.add({"Pad"}, drop_empty_padding);
  rules.add({"Concat", "Max", "Mean", "Min", "Sum"}, drop_single_operand);
  rules.add({"Dropout"}, drop_inactive_dropout);
  rules.add({"If"}, inline_known_branch);
}

}  // namespace symport::simplify
