#include "passes/onnx/passes.h"

namespace symport {

void spell_for_opset(Model& model, int target_opset) { model.opset = target_opset; }

}  // namespace symport
