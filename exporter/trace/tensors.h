// The parts of a Program and a Trace that need ATen's headers.
#pragma once

#include "exporter/trace/trace.h"
#include "kernels/tensors.h"

namespace symport {

struct NamedTensor {
  std::string name;
  at::Tensor tensor;
};

struct TraceTensors {
  AtenTensors inputs;
  AtenTensors results = {};
  std::unordered_map<Value, at::Tensor> values = {};
};

}  // namespace symport
