#include "passes/onnx/fuse/fuse.h"
#include "passes/onnx/loops/loops.h"
#include "passes/onnx/passes.h"
#include "passes/onnx/simplify/constant_folder.h"
#include "passes/onnx/simplify/equal_constants.h"
#include "passes/onnx/simplify/rules.h"
#include "passes/onnx/targets/target.h"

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
  if (fold_weights) register_tied_tables(rules);
  return rules;
}

// Says whether that gives the rules anything new to see.
bool prune_control_flow(Model& model) {
  bool changed = false;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    const bool forwards = loops::forward_equal_results(model);
    changed |= loops::erase_dead_results(model) || forwards;
    if (!forwards) break;
  }
  return changed;
}

}  // namespace

void optimize(Model& model, int target_opset, bool fold_weights) {
  // ONNX Runtime has operators of its own for what the later opsets have.
  const bool is_for_onnxruntime = is_for(model, Target::Runtime::OnnxRuntime);
  const int fusing_opset = is_for_onnxruntime ? Model::kCanonicalOpset : target_opset;
  Rules rules = rules_for(fusing_opset, fold_weights);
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
  const bool has_control_flow =
      find_node(model.graph(), [](const Node& node) { return node.is("Loop") || node.is("If"); });
  for (int sweep = 0; has_control_flow && sweep < kMostSweeps; ++sweep) {
    prune_control_flow(model);
    if (!loops::defer_writes(model, target_opset)) break;
  }
  rewrite(model, simplify_node, kMostSweeps);
  if (has_control_flow && prune_control_flow(model)) rewrite(model, simplify_node, kMostSweeps);
  // These expect what precedes a node to be as simple as it gets.
  if (fusing_opset >= fuse::kFirstOpsetWithAttention) {
    fuse::register_attention(rules);
    fuse::register_rotary(rules);
    if (is_for_onnxruntime && fold_weights) fuse::register_projections(rules);
    rewrite(model, simplify_node, kMostSweeps);
  }
  // Last, as it takes apart what the rules would match. Equal nodes may now be side by side.
  if (has_control_flow && loops::hoist_invariants(model)) {
    rewrite(model, [](Rewriter&, Node&) { return false; }, 1);
  }
  merge_equal_constants(
      model, [&](Value value) { return is_mergeable(value) && !folder.is_recipe(value); });
}

}  // namespace symport
