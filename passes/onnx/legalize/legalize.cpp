#include "passes/onnx/passes.h"

namespace symport {

void legalize(Model& model, int target_opset) {
  if (target_opset < 20)
    unsupported("opset {}: the oldest that can be written is 20", target_opset);
  walk(model.graph(), [&](const Node& node) {
    const bool is_newest =
        node.is("Attention") || node.is("RMSNormalization") || node.is("RotaryEmbedding");
    const int needed = is_newest ? 23 : node.is("GroupNormalization") ? 21 : 20;
    if (target_opset < needed) unsupported("{} needs opset {}", node.op(), needed);
  });
}

}  // namespace symport
