#pragma once

#include <unordered_map>

#include "passes/onnx/rewriter.h"

namespace symport::simplify {

// Turns nodes whose inputs are all constants into constants, where the file does not grow much.
class ConstantFolder {
 public:
  // In bytes. A larger result is a recipe where it can be, and is computed as it is written.
  static constexpr size_t kLargestStored = size_t{16} << 10U;

  explicit ConstantFolder(bool fold_weights) : fold_weights_(fold_weights) {}

  bool fold(Rewriter& g, Node& node);
  bool is_recipe(Value value) const { return steps_.contains(value); }

 private:
  bool is_candidate(const Node& node) const;
  bool is_released_by_folding(Value input) const;
  bool is_worth_storing(const Node& node, size_t bytes) const;
  int steps_to_compute(const Node& node) const;

  bool fold_weights_;
  std::unordered_map<Value, int> steps_;  // how many nodes a recipe runs each time it is read
};

}  // namespace symport::simplify
