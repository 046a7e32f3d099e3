// What a graph needs to know of the calls that PyTorch makes inside an operator that is one node.
#pragma once

#include <functional>

#include "ir/graph.h"
#include "kernels/tensors.h"

namespace symport {

// Runs the operator of this node. Autocast has no rule for most composites, such as GRU, but acts
// on their parts; the node then gets aten::kAutocast. Autograd copies the first argument of a write
// such as `mul_` for its backward pass; that copy is returned, if there is one.
at::Tensor run_watching_inner_calls(Node& node, const AtenTensors& arguments, bool writes,
                                    const std::function<void()>& run);

}  // namespace symport
