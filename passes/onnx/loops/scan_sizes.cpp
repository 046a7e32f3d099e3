// With no steps, a runtime gives a scan output the size 0 on each axis that is not a constant.
#include "ir/ops.h"
#include "passes/onnx/loops/control_flow.h"
#include "passes/onnx/loops/loops.h"
#include "passes/onnx/rewriter.h"

namespace symport::loops {
namespace {

// A size that only the body knows is whatever the runtime gives.
bool reshape_to_its_type(Rewriter& g, Value stacked) {
  const Type declared = stacked.type();
  if (!declared.is_known_tensor() || stacked.uses().empty()) return false;
  Type given = declared;
  for (size_t axis = 1; axis < given.shape.size(); ++axis) {
    Dim& size = given.shape[axis];
    if (!size.is_constant() && is_available(g, size)) size = g.model().dims.fresh();
  }
  if (given == declared) return false;
  const std::vector<Use> uses = stacked.uses();
  stacked.set_type(given);
  g.note_sizes(stacked);
  const Value reshaped = reshape(g, stacked, declared.shape);
  for (const Use& use : uses) use.node->set_input(use.index, reshaped);
  return true;
}

}  // namespace

void restore_scan_sizes(Model& model) {
  if (!find_node(model.graph(), is_loop)) return;
  const auto restore = [](Rewriter& g, Node& node) {
    if (!is_loop(node)) return false;
    const Loop loop(node);
    if (loop.has_positive_count() && loop.starts()) return false;
    g.insert_before(after(node));
    bool changed = false;
    for (size_t k = loop.carried_count(); k < node.outputs().size(); ++k) {
      changed |= reshape_to_its_type(g, loop.result(k));
    }
    return changed;
  };
  rewrite(model, restore, 1);
}

}  // namespace symport::loops
