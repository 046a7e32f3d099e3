#pragma once

#include <random>

#include "passes/onnx/passes.h"
#include "tests/cpp/graph_fixture.h"

namespace symport {

class OptimizeTest : public GraphTest {
 protected:
  // A constant of random positive numbers. With a name, it is a weight.
  Value weight(const std::string& name, const Ints& sizes) {
    Reals numbers(Tensor(DType::Float32, sizes, nullptr).count());
    for (double& number : numbers) number = std::uniform_real_distribution(0.5, 1.5)(random_);
    return model.constant(Tensor::from_reals(DType::Float32, sizes, numbers), name);
  }

  Value number(double value) { return g.scalar(value, DType::Float32); }

  // The text of the optimized graph, which must give the answers that it gave before.
  std::string optimized(const Values& results);
  // The same, as its operators alone.
  std::string operators(const Values& results);
  // Whether optimizing leaves the text as it was.
  testing::AssertionResult stays(const Values& results);

  int opset = kDefaultOpset;
  bool fold_weights = true;
  bool compare_answers = true;

 private:
  std::mt19937 random_{0};
};

}  // namespace symport
