#include "passes/onnx/passes.h"
#include "passes/onnx/simplify/constant_folder.h"
#include "passes/onnx/simplify/equal_constants.h"
#include "passes/onnx/simplify/rules.h"

namespace symport {
namespace {

using namespace simplify;

// A chain of any length collapses in one sweep. Further ones serve rules that enable each other.
constexpr int kMostSweeps = 8;

Rules rules_for(int target_opset, bool fold_weights) {
  Rules rules;
  register_no_ops(rules);
  register_elementwise(rules);
  register_broadcasts(rules);
  register_reshapes(rules);
  register_transposes(rules);
  register_slices(rules);
  register_layers(rules);
  register_gelu(rules, target_opset);
  register_norms(rules, target_opset);
  if (fold_weights) register_affine(rules);
  return rules;
}

}  // namespace

void optimize(Model& model, int target_opset, bool fold_weights) {
  const Rules rules = rules_for(target_opset, fold_weights);
  ConstantFolder folder(fold_weights);
  const auto is_mergeable = [&](Value value) { return fold_weights || value.name().empty(); };

  // Comparing recipes would compute them, so large constants are merged before any is derived.
  merge_equal_constants(model, [&](Value value) {
    return is_mergeable(value) && value.constant()->byte_size() > ConstantFolder::kLargestStored;
  });
  const auto simplify_node = [&](Rewriter& g, Node& node) {
    if (node.is("Identity")) return g.replace(node, node.input(0));
    return folder.fold(g, node) || rules.apply(g, node);
  };
  rewrite(model, simplify_node, kMostSweeps);
  merge_equal_constants(
      model, [&](Value value) { return is_mergeable(value) && !folder.is_recipe(value); });
}

}  // namespace symport
