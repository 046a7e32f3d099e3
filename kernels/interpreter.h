#pragma once

#include <functional>

#include "ir/graph.h"
#include "kernels/aten_forward.h"

namespace symport {

// A reference kernel rejected its inputs, as a runtime would.
class KernelError : public ExportError {
 public:
  KernelError(const Node& failed, const std::string& cause);

  const Node* node;
};

// Called with each tensor that a node gives, in subgraphs too. It may replace the tensor.
using Observer = std::function<void(Value value, at::Tensor& tensor)>;

// Called in place of each reference kernel that takes and gives only tensors.
using RunKernel = std::function<AtenTensors(const AtenTensors& inputs)>;
using KernelWrapper = std::function<AtenTensors(const Node&, const AtenTensors&, const RunKernel&)>;

// Runs a graph of the canonical opset on the host, and frees each value after its last use. A node
// that has a HostKernel is run by it, and what that raises passes through as it is.
AtenTensors interpret(const Graph& graph, const AtenTensors& inputs, const Observer& observer = {},
                      const KernelWrapper& wrapper = {});

}  // namespace symport
