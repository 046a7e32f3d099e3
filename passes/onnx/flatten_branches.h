#pragma once

#include "ir/graph.h"

namespace symport {

// ONNX Runtime's time to load a file doubles with each If inside another. This puts the Ifs of a
// deep nest one after another, each with a condition that says whether it is reached.
void flatten_branches(Model& model);

}  // namespace symport
