#include "tests/cpp/optimize/optimize_fixture.h"

#include <fmt/ranges.h>

#include <cmath>

#include "kernels/evaluate.h"

namespace symport {
namespace {

// The results of a graph without subgraphs, when each dynamic size is `size` plus its number.
// Checks on the way that every type is true.
std::vector<Tensor> answers(const Graph& graph, int64_t size) {
  std::unordered_map<Value, Tensor> known;
  const Sizes symbols{{0, size}, {1, size + 1}};
  std::mt19937 random(1);
  for (const Value input : graph.inputs()) {
    Ints sizes;
    for (const Dim& dim : input.shape()) sizes.push_back(*dim.evaluate(symbols));
    Reals numbers(Tensor(input.dtype(), sizes, nullptr).count());
    for (double& number : numbers) number = std::uniform_int_distribution(0, 8)(random) / 2.0;
    known.emplace(input, Tensor::from_reals(input.dtype(), sizes, numbers));
  }
  const auto read = [&](Value value) {
    return value.constant() ? *value.constant() : known.at(value);
  };
  for (const Node* node : graph.nodes()) {
    std::vector<std::optional<Tensor>> inputs;
    for (const Value input : node->inputs()) {
      inputs.push_back(input ? std::optional(read(input)) : std::nullopt);
    }
    const std::vector<Tensor> outputs = evaluate(*node, inputs).value();
    for (const Value output : node->outputs()) {
      const Tensor& tensor = outputs[output.output_index()];
      for (int64_t axis = 0; axis < output.rank(); ++axis) {
        const int64_t actual = tensor.sizes().at(axis);
        EXPECT_EQ(output.dim(axis).evaluate(symbols).value_or(actual), actual) << node->op();
      }
      known.emplace(output, tensor);
    }
  }
  std::vector<Tensor> results;
  for (const Value output : graph.outputs()) results.push_back(read(output));
  return results;
}

void expect_close(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(to_string(actual.type()), to_string(expected.type()));
  const Reals a = actual.reals();
  const Reals b = expected.reals();
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    ASSERT_NEAR(a[i], b[i], 1e-5 * (1 + std::abs(b[i])));
  }
}

}  // namespace

std::string OptimizeTest::optimized(const Values& results) {
  Graph& graph = model.graph();
  graph.set_outputs(results);
  Types types;
  for (const Value result : results) types.push_back(result.type());
  std::map<int64_t, std::vector<Tensor>> expected;
  for (const int64_t size : compare_answers ? Ints{0, 1, 2} : Ints{}) {
    expected[size] = answers(graph, size);
  }

  optimize(model, opset, fold_weights);
  for (size_t i = 0; i < types.size(); ++i) EXPECT_EQ(graph.outputs().at(i).type(), types[i]);
  for (const auto& [size, tensors] : expected) {
    const std::vector<Tensor> actual = answers(graph, size);
    for (size_t i = 0; i < tensors.size(); ++i) expect_close(actual[i], tensors[i]);
  }
  return body();
}

std::string OptimizeTest::operators(const Values& results) {
  optimized(results);
  Strings ops;
  walk(model.graph(), [&](const Node& node) { ops.push_back(node.op()); });
  return fmt::to_string(fmt::join(ops, " "));
}

testing::AssertionResult OptimizeTest::stays(const Values& results) {
  model.graph().set_outputs(results);
  const std::string before = body();
  const std::string after = optimized(results);
  if (before == after) return testing::AssertionSuccess();
  return testing::AssertionFailure() << before << "\nbecame" << after;
}

}  // namespace symport
