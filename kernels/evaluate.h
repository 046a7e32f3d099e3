// The reference kernels for code that has no ATen headers.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace symport {

// The outputs of a standard node, given its inputs (nothing for an absent one). Nothing if it has
// no reference kernel, or if the kernel rejects the inputs.
std::optional<std::vector<Tensor>> evaluate(const Node& node,
                                            const std::vector<std::optional<Tensor>>& inputs);

// The same for a node whose inputs are all constants. This is Builder's Evaluator.
std::optional<std::vector<Tensor>> evaluate_constants(const Node& node);

// Computes values of a graph as they are asked for, from its constants and from what it is given.
class Evaluation {
 public:
  using Contents = std::optional<Tensor>;

  // `given` comes before a value's own contents. What `may_compute` rules out stays unknown.
  explicit Evaluation(std::function<Contents(Value)> given,
                      std::function<bool(Value)> may_compute = {})
      : given_(std::move(given)), may_compute_(std::move(may_compute)) {}

  // Nothing if it follows an input, random numbers, a subgraph or a custom node.
  const Contents& of(Value value);

 private:
  bool settle_without_inputs(Value value);
  void compute(const Node& node);

  std::function<Contents(Value)> given_;
  std::function<bool(Value)> may_compute_;
  std::unordered_map<Value, Contents> known_{{Value(), std::nullopt}};
};

// The outputs of a node whose inputs are all constants, as recipes: each is computed whenever it is
// read. They may outlive the node's place in the graph, but not the model.
std::vector<Tensor> derive(const Node& node);

}  // namespace symport
