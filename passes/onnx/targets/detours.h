#pragma once

#include "passes/onnx/legalize/compositions.h"
#include "passes/onnx/targets/target.h"

namespace symport::legal {

// The node's outputs by way of other nodes, if the target objects to it and there is such a way.
Values detour(const Site& site, const Target& target);

// Raises, naming each node to which the model's target objects. The model has been spelled.
void hold_to_target(const Model& model);

}  // namespace symport::legal
