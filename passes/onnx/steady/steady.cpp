#include "passes/onnx/steady.h"

#include <algorithm>

#include "passes/onnx/rewriter.h"
#include "passes/onnx/steady/forms.h"

namespace symport {
namespace {

using namespace legal;

// As arithmetic, ONNX Runtime dequantizes it once as it loads. Behind a fence it would on each run.
bool dequantizes_a_weight(const Node& node) {
  if (!node.is("DequantizeLinear") || node.attributes.integer("block_size", 0) != 0) return false;
  Value steps = node.input(0);
  while (steps.producer() && !steps.producer()->inputs().empty() &&
         std::ranges::all_of(steps.producer()->inputs().begin() + 1,
                             steps.producer()->inputs().end(),
                             [](Value other) { return !other || other.constant(); })) {
    steps = steps.producer()->input(0);
  }
  return steps.constant() != nullptr;
}

// The runtime's own fusion is then in the kernel, where no fence reaches.
bool is_one_kernel(const Node& node) {
  return dequantizes_a_weight(node) || node.is("Attention") || node.is("RotaryEmbedding");
}

bool is_used_data(Value value) { return can_fence(value) && !value.uses().empty(); }

}  // namespace

bool has_steady_form(const Node& node, Steadying kind, int opset) {
  if (is_pinned(node)) return false;
  if (kind == Steadying::Precise) return has_precise_form(node, opset) || skips_rounding(node);
  return std::ranges::any_of(node.outputs(), is_used_data);
}

void steady(Model& model, int opset, const std::vector<std::pair<Node*, Steadying>>& choices) {
  Nodes precise, composed, fenced;
  for (const auto& [node, kind] : choices) {
    if (!has_steady_form(*node, kind, opset)) continue;
    if (kind == Steadying::Unfused) {
      (is_one_kernel(*node) ? composed : fenced).insert(node);
      continue;
    }
    if (has_precise_form(*node, opset)) precise.insert(node);
    if (skips_rounding(*node)) fenced.insert(node);
  }
  // In the graph's order, so that the file does not depend on addresses.
  Values results;
  walk(model.graph(), [&](Node& node) {
    if (!fenced.contains(&node)) return;
    std::ranges::copy_if(node.outputs(), std::back_inserter(results), is_used_data);
  });
  for (const Value result : results) fence(result);

  replace_once(model, opset, [&](const Site& site) {
    Node* const node = site.node.output().producer();
    if (composed.contains(node)) return find_composition(node->op())->compose(site);
    return precise.contains(node) ? precise_form(site) : Values();
  });
  make_legal(model, opset);
  fence_wrong_fusions(model);
}

}  // namespace symport
