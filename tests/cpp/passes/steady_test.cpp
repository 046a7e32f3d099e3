#include "passes/onnx/steady.h"

#include <ATen/ops/allclose.h>
#include <ATen/ops/arange.h>

#include <cmath>

#include "ir/well_formed.h"
#include "kernels/interpreter.h"
#include "kernels/tensors.h"
#include "passes/onnx/passes.h"
#include "tests/cpp/graph_fixture.h"

namespace symport {
namespace {

class Steady : public GraphTest {
 protected:
  // Gives these kinds to every node that has them.
  void steady_all(std::initializer_list<Steadying> kinds, int opset) {
    std::vector<std::pair<Node*, Steadying>> choices;
    walk(model.graph(), [&](Node& node) {
      for (const Steadying kind : kinds) {
        if (has_steady_form(node, kind, opset)) choices.emplace_back(&node, kind);
      }
    });
    steady(model, opset, choices);
    expect_well_formed(model, "steadying");
  }

  std::string written(Value result, Steadying kind) {
    model.graph().set_outputs({result});
    legalize(model, kDefaultOpset);
    steady_all({kind}, kDefaultOpset);
    return body();
  }

  void expect_same_results(const Values& results, const std::vector<AtenTensors>& runs, int opset) {
    model.graph().set_outputs(results);
    std::vector<AtenTensors> before;
    for (const AtenTensors& inputs : runs) before.push_back(interpret(model.graph(), inputs));
    legalize(model, opset);
    steady_all({Steadying::Precise, Steadying::Unfused}, opset);
    for (size_t run = 0; run < runs.size(); ++run) {
      const AtenTensors after = interpret(model.graph(), runs[run]);
      for (size_t i = 0; i < after.size(); ++i) {
        ASSERT_EQ(type_of(after[i]), type_of(before[run][i])) << i;
        EXPECT_TRUE(at::allclose(after[i], before[run][i], 1e-4, 1e-5, true)) << i;
      }
    }
  }

  static at::Tensor noise(const Ints& sizes) {
    const int64_t count = *product(to_shape(sizes)).constant();
    return at::arange(count, at::kFloat).square().sin().reshape(sizes);
  }
  Value weight(const Ints& sizes) { return model.constant(from_aten(noise(sizes)), "w"); }
};

TEST_F(Steady, FencesAScalarAsAVector) {
  EXPECT_EQ(written(g.op("Not", {input({}, DType::Bool)}), Steadying::Unfused), R"(
%0: bool[] = Not(%a)
%1: bool[1] = Unsqueeze(%0, [0])
%2: bool[1] = Concat(%1) {axis=0}
%3: bool[] = Squeeze(%2, [0])
return %3)");
}

TEST_F(Steady, RoundsFloat16BetweenTwoNodesThatKeepIt) {
  const Value x = input({n}, DType::Float16);
  EXPECT_EQ(written(g.op("Mul", {x, x}), Steadying::Precise), R"(
%0: float16[n] = Mul(%a, %a)
%1: float16[n] = Concat(%0) {axis=0}
%2: float16[n] = Concat(%1) {axis=0}
return %2)");
}

TEST_F(Steady, NormalizesInFloat64) {
  const Value y = g.op("LayerNormalization", {input({n, 4}), input({4})});
  EXPECT_EQ(written(y, Steadying::Precise), R"(
%0: float64[n, 4] = Cast(%a) {to=11}
%1: float64[4] = Cast(%b) {to=11}
%2: float64[n, 4] = LayerNormalization(%0, %1)
%3: float32[n, 4] = Cast(%2) {to=1}
return %3)");
}

TEST_F(Steady, DequantizesAWeightByArithmetic) {
  const Value steps = model.constant(Tensor::from_integers(DType::Int8, {1, 2}, {3, -4}), "w");
  const Value reals = g.op("DequantizeLinear", {steps, g.scalar(0.5, DType::Float32)});
  const std::string text = written(g.op("MatMul", {input({n, 1}), reals}), Steadying::Unfused);
  EXPECT_EQ(text.find("DequantizeLinear"), std::string::npos);
  EXPECT_EQ(interpret(model.graph(), {noise({1, 1}).add(2)})[0].sum().item<float>(), -1);
}

TEST_F(Steady, FencesTheLargestUnsignedNumber) {
  written(cast(g, input({}, DType::Int64), DType::UInt64), Steadying::Unfused);
  const at::Tensor minus_one = at::arange(-1, 0, at::kLong).squeeze();
  EXPECT_EQ(interpret(model.graph(), {minus_one})[0].to(at::kLong).item<int64_t>(), -1);
}

TEST_F(Steady, BranchesAroundANormOfNothing) {
  const Value y = g.op("LayerNormalization", {input({2, t}), input({t})});
  written(y, Steadying::Precise);
  EXPECT_TRUE(model.graph().outputs()[0].producer("If"));
  EXPECT_EQ(interpret(model.graph(), {noise({2, 0}), noise({0})})[0].sizes().vec(), (Ints{2, 0}));
}

TEST_F(Steady, LeavesSizesAndPinnedNodes) {
  const Value x = input({n});
  const Value sizes = g.dims({n});
  const Value pinned = g.op("Sigmoid", {x});
  pinned.producer()->metadata["key"] = "value";
  model.graph().set_outputs({sizes, pinned});
  for (const Steadying kind : {Steadying::Precise, Steadying::Unfused}) {
    EXPECT_FALSE(has_steady_form(*sizes.producer(), kind, kDefaultOpset));
    EXPECT_FALSE(has_steady_form(*pinned.producer(), kind, kDefaultOpset));
  }
}

class SteadyAtOpset : public Steady, public testing::WithParamInterface<int> {};

TEST_P(SteadyAtOpset, LayersKeepTheirResults) {
  const Value x = input({n, t, 4});
  const Value normalized = g.op("LayerNormalization", {x, weight({4})});
  const Value scores = g.op("MatMul", {normalized, swap_axes(g, x, 1, 2)});
  const Value gated = g.branch(
      g.op("Less", {g.dim(n), g.integer(2)}), [&] { return Values{g.op("Sigmoid", {x})}; },
      [&] { return Values{g.op("Softplus", {x})}; })[0];
  expect_same_results({g.op("Softmax", {scores}), gated, reshape(g, scores, {t, t, n})},
                      {{noise({1, 3, 4})}, {noise({3, 2, 4})}, {noise({0, 2, 4})}}, GetParam());
}

TEST_P(SteadyAtOpset, ExtremesKeepNanAndInfinity) {
  const Value x = input({1, 2, 6});
  at::Tensor holes = noise({1, 2, 6});
  holes[0][0].slice(0, 0, 2).fill_(NAN);
  holes[0][1].slice(0, 2, 5).fill_(-INFINITY);
  Values results =
      g.op("MaxPool", {x}, {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}}, Outputs{2});
  results.insert(results.end(), {reduce(g, "ReduceMax", x, {1}, false), g.op("Erf", {x}),
                                 g.op("ArgMin", {x}, {{"axis", 1}})});
  expect_same_results(results, {{holes}}, GetParam());
}

INSTANTIATE_TEST_SUITE_P(, SteadyAtOpset,
                         testing::Values(kOldestOpset, kDefaultOpset, kNewestOpset),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace symport
