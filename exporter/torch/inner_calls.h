// What a graph needs to know of the calls that PyTorch makes inside an operator that is one node.
#pragma once

#include <functional>

#include "exporter/torch/call_watch.h"
#include "ir/graph.h"
#include "kernels/tensors.h"

namespace symport {

// Runs the operator of this node. Autocast has no rule for most composites, such as GRU, but acts
// on their parts; the node then gets aten::kAutocast. Autograd copies the first argument of a write
// such as `mul_` for its backward pass; that copy is returned, if there is one.
at::Tensor run_watching_inner_calls(Node& node, const AtenTensors& arguments, bool writes,
                                    const std::function<void()>& run);

// The least precise floating type among a call's arguments.
DType coarsest_argument(const at::RecordFunction& call);
// Among the arguments of all operators that the code calls, also inside composites and kernels.
DType coarsest_float_in(const std::function<void()>& code);

}  // namespace symport
