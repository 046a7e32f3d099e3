#pragma once

#include "ir/graph.h"
#include "kernels/tensors.h"

namespace symport {

// Runs a custom node in this process. It must leave its inputs as they are.
class HostKernel {
 public:
  virtual ~HostKernel() = default;
  virtual AtenTensors run(const Node& node, const AtenTensors& inputs) const = 0;
};

}  // namespace symport
