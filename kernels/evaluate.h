// The reference kernels for code that has no ATen headers.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace symport {

// The outputs of a standard node, given its inputs (nothing for an absent one). Nothing if it has
// no reference kernel, or if the kernel rejects the inputs.
std::optional<std::vector<Tensor>> evaluate(const Node& node,
                                            const std::vector<std::optional<Tensor>>& inputs);

// The same for a node whose inputs are all constants. This is Builder's Evaluator.
std::optional<std::vector<Tensor>> evaluate_constants(const Node& node);

// The outputs of a node whose inputs are all constants, as recipes: each is computed whenever it is
// read. They may outlive the node's place in the graph, but not the model.
std::vector<Tensor> derive(const Node& node);

}  // namespace symport
