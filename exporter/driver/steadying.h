// Finds the nodes that a runtime gets right only in a steadier form.
#pragma once

#include "passes/onnx/steady.h"

namespace symport {

struct Steadied {
  std::unique_ptr<Model> model;  // null if no form agrees
  Strings changes;
};

// As few changes as a bounded search finds, after which the model agrees.
Steadied find_steady_forms(const Model& model, int opset,
                           const std::function<bool(const Model&)>& agrees);

}  // namespace symport
