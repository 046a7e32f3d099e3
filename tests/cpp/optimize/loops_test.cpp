// Loops with scan outputs, which TorchScript does not make.
#include <ATen/ATen.h>

#include "ir/expr.h"
#include "ir/well_formed.h"
#include "kernels/interpreter.h"
#include "passes/onnx/passes.h"
#include "tests/cpp/graph_fixture.h"

namespace symport {
namespace {

class LoopTest : public GraphTest {
 protected:
  // Step i of `x` leaves the loop if its first element is negative, and else does `rest`, which
  // gives the carried values and then one value of a step's shape to scan.
  Values with_exit(const Values& initial, const std::function<Values(Dim, const Values&)>& rest) {
    return g.loop(g.dim(t), {}, initial, [&](Value index, const Values& carried) {
      const Dim i = index.as_dims()->front();
      const auto stay = [&] { return after_flag(true, rest(i, carried)); };
      const auto leave = [&] {
        Values results = after_flag(false, carried);
        results.push_back(full(g, {n}, 0, DType::Float32));
        return results;
      };
      const Values results = g.branch(x.select(0, i).select(0, 0) >= 0, stay, leave);
      return Builder::Iteration{
          {results.begin() + 1, results.end() - 1}, results.front(), {results.back()}};
    });
  }

  // The Loop node, after passes that must leave the answers as they were.
  const Node& optimized(const Values& results) {
    model.graph().set_outputs(results);
    std::vector<std::pair<at::Tensor, AtenTensors>> runs;
    for (const auto& [steps, exit] : {std::pair(0, 0), {1, 0}, {1, 1}, {2, 2}, {9, 5}, {9, 9}}) {
      const at::Tensor given = at::rand({steps, 3});
      given.slice(0, exit).neg_();
      runs.emplace_back(given, interpret(model.graph(), {given}));
    }
    optimize(model, kDefaultOpset, true);
    expect_well_formed(model, "optimizing");
    for (const auto& [given, wanted] : runs) {
      const AtenTensors got = interpret(model.graph(), {given});
      for (size_t i = 0; i < wanted.size(); ++i) EXPECT_TRUE(got.at(i).equal(wanted[i]));
    }
    return *find_node(model.graph(), [](const Node& node) { return node.is("Loop"); });
  }

  static bool has(const Node& loop, std::string_view op) {
    return find_node(loop, [&](const Node& node) { return node.is(op); });
  }

  Expr x{g, input({t, n})};

 private:
  Values after_flag(bool flag, Values values) {
    values.insert(values.begin(), g.scalar(flag, DType::Bool));
    return values;
  }
};

TEST_F(LoopTest, WorkLeavesTheSideThatStays) {
  const Node& loop = optimized(with_exit({x.sum({0})}, [&](const Dim& i, const Values& carried) {
    const Expr next = exp(x).select(0, i) + carried[0];
    return Values{next, next * x.select(0, 0)};
  }));
  EXPECT_FALSE(has(loop, "Exp"));
}

TEST_F(LoopTest, AScanThatNothingReadsGoesWithWhatFedIt) {
  const Values results = with_exit({x.sum({0})}, [&](const Dim& i, const Values& carried) {
    return Values{x.select(0, i) + carried[0], sin(x.with(carried[0]))};
  });
  const Node& loop = optimized({results[0]});
  EXPECT_EQ(loop.outputs().size(), 1);
  EXPECT_FALSE(has(loop, "Sin"));
  EXPECT_FALSE(has(loop, "ConstantOfShape"));
}

TEST_F(LoopTest, TheStepThatLeavesWritesNothing) {
  const Node& loop = optimized(with_exit({exp(x)}, [&](const Dim& i, const Values& carried) {
    const Expr row = x.with(carried[0]).select(0, i) * x.select(0, i);
    return Values{g.op("ScatterND", {carried[0], g.dims({i}), row}), row};
  }));
  EXPECT_EQ(loop.inputs().size(), 2);
}

TEST_F(LoopTest, ScansKeepTheirPlacesWhenAPartIsCarried) {
  const Value buffer = full(g, {2, t, n}, 1, DType::Float32);
  const Node& loop = optimized(with_exit({buffer}, [&](const Dim& i, const Values& carried) {
    const Value part = select(g, carried[0], 0, 1);
    const Value written = g.op("ScatterND", {part, g.dims({i}), x.select(0, i)});
    return Values{g.op("ScatterND", {carried[0], g.integers({1}), written}), sin(x.select(0, i))};
  }));
  EXPECT_FALSE(has(loop, "ScatterND"));
}

TEST_F(LoopTest, AScanOfNoStepsHasItsDeclaredSizes) {
  model.graph().set_outputs({stack_loop(g, {t, n}, [&](Value i) { return x.gather(0, i); })});
  optimize(model, kDefaultOpset, true);
  legalize(model, kDefaultOpset);
  EXPECT_EQ(interpret(model.graph(), {at::zeros({0, 3})}).at(0).sizes().vec(), (Ints{0, 3}));
}

}  // namespace
}  // namespace symport
