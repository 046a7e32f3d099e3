#include <ATen/ops/allclose.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>

#include "kernels/interpreter.h"
#include "kernels/tensors.h"
#include "passes/onnx/passes.h"
#include "tests/cpp/graph_fixture.h"

namespace symport {
namespace {

class Legalize : public GraphTest {
 protected:
  std::string written(const Values& results, int opset) {
    model.graph().set_outputs(results);
    legalize(model, opset);
    spell_for_opset(model, opset);
    return body();
  }

  // Asserts that no node of this operator and element type is left, and that the results stay.
  void expect_composed(const Values& results, const AtenTensors& inputs,
                       int opset = kDefaultOpset) {
    std::vector<std::pair<std::string, DType>> replaced;
    for (const Value result : results)
      replaced.emplace_back(result.producer()->op(), result.dtype());
    model.graph().set_outputs(results);
    const AtenTensors before = interpret(model.graph(), inputs);
    legalize(model, opset);
    const AtenTensors after = interpret(model.graph(), inputs);
    for (size_t i = 0; i < before.size(); ++i) {
      ASSERT_EQ(type_of(after[i]), type_of(before[i])) << replaced[i].first;
      EXPECT_TRUE(before[i].is_floating_point()
                      ? at::allclose(after[i], before[i], 1e-12, 1e-14, true)
                      : after[i].equal(before[i]))
          << replaced[i].first;
    }
    walk(model.graph(), [&](const Node& node) {
      EXPECT_EQ(std::ranges::count(replaced, std::pair(node.op(), node.output().dtype())), 0)
          << node.op();
    });
    EXPECT_TRUE(model.metadata.empty());
  }

  // Float64 values without a pattern.
  static at::Tensor noise(const Ints& sizes) {
    return at::arange(*product(to_shape(sizes)).constant(), at::kDouble)
        .square()
        .sin()
        .reshape(sizes);
  }
  Value weight(const Ints& sizes) { return g.constant(from_aten(noise(sizes))); }
};

TEST_F(Legalize, KeepsWhatTheOpsetHas) {
  EXPECT_EQ(written({g.op("Gelu", {input({n})})}, 20), R"(
%0: float32[n] = Gelu(%a)
return %0)");
}

TEST_F(Legalize, ExpandsWhatTheOpsetLacks) {
  EXPECT_EQ(written({g.op("Mish", {input({n})})}, 17), R"(
%0: float32[n] = Softplus(%a)
%1: float32[n] = Tanh(%0)
%2: float32[n] = Mul(%a, %1)
return %2)");
}

TEST_F(Legalize, CastsAroundATypeWithoutAKernel) {
  const Value flags = input({n}, DType::Bool);
  EXPECT_EQ(written({g.op("Where", {flags, input({n}, DType::Bool), flags})}, 20), R"(
%0: uint8[n] = Cast(%b) {to=2}
%1: uint8[n] = Cast(%a) {to=2}
%2: uint8[n] = Where(%a, %0, %1)
%3: bool[n] = Cast(%2) {to=9}
return %3)");
  EXPECT_TRUE(model.metadata.empty());
}

TEST_F(Legalize, NotesWhereFloat64IsRounded) {
  written({g.op("Det", {input({3, 3}, DType::Float64)})}, 20);
  EXPECT_EQ(model.metadata.at("symport.reduced_precision"), "Det");
}

TEST_F(Legalize, ListsEveryOperatorThatNeedsALaterOpset) {
  g.set_origin(std::make_shared<Origin>(Origin{{"net.py", 7}, "", "aten::col2im"}));
  const Value image = g.op("Col2Im", {input({1, 4, 1}), g.integers({2, 2}), g.integers({2, 2})});
  g.set_origin(nullptr);
  try {
    written({image, g.op("HannWindow", {input({}, DType::Int64)})}, 16);
    FAIL();
  } catch (const Unsupported& error) {
    EXPECT_STREQ(error.what(), R"(the model cannot be written at opset 16:
  Col2Im, from aten::col2im at net.py:7, needs opset 18 or later
  HannWindow needs opset 17 or later)");
  }
}

TEST_F(Legalize, RefusesAnOpsetOutOfRange) {
  EXPECT_THROW(legalize(model, kOldestOpset - 1), Unsupported);
  EXPECT_THROW(legalize(model, kNewestOpset + 1), Unsupported);
}

TEST_F(Legalize, SpellsAxesAsAttributes) {
  const Value sum = reduce(g, "ReduceSum", input({n, 4}), {1}, false);
  EXPECT_EQ(written({unsqueeze(g, sum, {0})}, 11), R"(
%0: float32[n] = ReduceSum(%a) {axes=[1], keepdims=0}
%1: float32[1, n] = Unsqueeze(%0) {axes=[0]}
return %1)");
}

TEST_F(Legalize, MovesTheAxisOfAnOldSoftmax) {
  EXPECT_EQ(written({g.op("Softmax", {input({n, 4})}, {{"axis", 0}})}, 12), R"(
%0: float32[4, n] = Transpose(%a) {perm=[1, 0]}
%1: float32[4, n] = Softmax(%0) {axis=-1}
%2: float32[n, 4] = Transpose(%1) {perm=[1, 0]}
return %2)");
}

TEST_F(Legalize, ReshapesAnEmptySelectionWithoutAllowzero) {
  const Dim found = model.dims.fresh();
  const Value x = input({n, found});
  model.graph().set_outputs({reshape(g, x, {found, n})});
  legalize(model, 13);
  EXPECT_EQ(interpret(model.graph(), {noise({3, 0}).to(at::kFloat)})[0].sizes().vec(),
            (Ints{0, 3}));
  EXPECT_EQ(body().find("allowzero"), std::string::npos);
}

TEST_F(Legalize, ComposesFloat64FunctionsAtFullPrecision) {
  const Value x = input({n}, DType::Float64);
  Values results;
  for (const char* op : {"Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Elu",
                         "Erf", "Gelu", "Sinh", "Softplus", "Tan"}) {
    results.push_back(g.op(op, {x}));
  }
  const Reals points{-INFINITY, -700, -5.9, -1, -0.3, 0,     1e-20, 1e-5,
                     0.999,     1,    1.5,  4,  6.1,  1e200, NAN};
  expect_composed(results, {at::tensor(points, at::kDouble)});
}

TEST_F(Legalize, ComposesFloat64Convolutions) {
  const Value x = input({n, 4, t, 6}, DType::Float64);
  Attributes window{
      {"group", 2}, {"strides", Ints{2, 1}}, {"dilations", Ints{1, 2}}, {"pads", Ints{1, 0, 3, 1}}};
  const Value forward = g.op("Conv", {x, weight({6, 2, 3, 2}), weight({6})}, window);
  window.set({"output_padding", Ints{1, 0}});
  const Value backward = g.op("ConvTranspose", {x, weight({4, 3, 3, 2}), weight({6})}, window);
  expect_composed({forward, backward}, {noise({2, 4, 5, 6})});
}

TEST_F(Legalize, ComposesFloat64RecurrentLayers) {
  const Value x = input({t, 2, 3}, DType::Float64);
  const Value lengths = g.constant(Tensor::from_integers(DType::Int32, {2}, {2, 4}));
  Values results;
  for (const auto& [op, gates] : {std::pair{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}}) {
    const Values inputs{
        x,       weight({2, 5 * gates, 3}), weight({2, 5 * gates, 5}), weight({2, 10 * gates}),
        lengths, weight({2, 2, 5})};
    const Attributes both_ways{{"hidden_size", 5}, {"direction", std::string("bidirectional")}};
    for (const Value y : g.op(op, inputs, both_ways, Outputs{2})) results.push_back(y);
  }
  expect_composed(results, {noise({4, 2, 3})});
}

TEST_F(Legalize, ComposesInt64ArithmeticExactly) {
  const Value a = input({n}, DType::Int64);
  const Value b = input({n}, DType::Int64);
  Values results{reduce(g, "ReduceMax", a, {0}, false), g.op("Sign", {a})};
  for (const char* op : {"BitwiseAnd", "BitwiseOr", "BitwiseXor", "Max", "Min", "Pow"}) {
    results.push_back(g.op(op, {a, b}));
  }
  expect_composed(results,
                  {at::tensor(Ints{3, -1, INT64_MIN + 5, (1L << 31) + 7, 2}),
                   at::tensor(Ints{39, -3, 1, 3, -1})},
                  17);
}

}  // namespace
}  // namespace symport
