// What a Workbench gives that needs ATen's headers.
#pragma once

#include "exporter/trace/tensors.h"
#include "exporter/verify/compare.h"
#include "exporter/verify/workbench.h"

namespace symport {

// A graph that the reference kernels can run, and that only lacks the target opset's spelling.
struct Compiled {
  std::unique_ptr<Model> model;
  size_t result_count = 0;
  AtenTensors initial_state = {};  // the further inputs
  DType coarsest_float = DType::Float64;
};

}  // namespace symport
