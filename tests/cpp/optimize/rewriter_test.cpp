#include "passes/onnx/rewriter.h"

#include "tests/cpp/optimize/optimize_fixture.h"

namespace symport {
namespace {

using RewriterTest = OptimizeTest;

TEST_F(RewriterTest, MergesEqualNodesAndErasesDeadOnes) {
  const Value x = input({n});
  const auto relu = [&] { return g.typed_op("Relu", {x}, {}, {x.type()}).output(); };
  g.op("Exp", {relu()});
  EXPECT_EQ(operators({g.op("Add", {relu(), relu()})}), "Relu Add");
}

TEST_F(RewriterTest, LeavesRandomAndPinnedNodes) {
  compare_answers = false;
  const Value w = weight("w", {2});
  const auto noise = [&] { return g.op("RandomUniformLike", {w}); };
  const auto custom = [&] { return g.typed_op("vendor::Op", {w}, {}, {w.type()}).output(); };
  Node& check = g.typed_op("Neg", {w}, {}, {w.type()});
  check.metadata["name"] = "check";
  EXPECT_TRUE(stays({noise(), noise(), custom(), custom(), g.op("Neg", {check.output()})}));
}

TEST_F(RewriterTest, ADeclaredShapeMovesToTheProducer) {
  const Value found = g.op("Compress", {input({n}), input({n}, DType::Bool)});
  compare_answers = false;
  EXPECT_EQ(optimized({g.op("Neg", {g.with_shape(found, {t})})}), R"(
%0: float32[t] = Compress(%a, %b)
%1: float32[t] = Neg(%0)
return %1)");
}

TEST_F(RewriterTest, InputsAndOutputsKeepTheirTypes) {
  compare_answers = false;
  EXPECT_TRUE(stays({g.with_shape(input({n}), {t})}));
}

TEST_F(RewriterTest, WhatABranchDeclaresStaysInside) {
  compare_answers = false;
  const Value x = g.op("Relu", {input({n})});
  const Values chosen = g.branch(
      input({}, DType::Bool), [&] { return Values{g.op("Neg", {g.with_shape(x, {1})})}; },
      [&] { return Values{g.op("Mul", {x, number(1)})}; });
  EXPECT_EQ(operators(chosen), "Relu If Neg");
  EXPECT_EQ(x.shape(), Shape{n});
}

TEST_F(RewriterTest, InlinesABranchThatAWeightDecides) {
  compare_answers = false;
  const Value x = input({n});
  const Values chosen = g.branch(
      g.op("Greater", {weight("w", {}), number(0)}), [&] { return Values{g.op("Neg", {x})}; },
      [&] { return Values{g.op("Exp", {x})}; });
  EXPECT_EQ(operators(chosen), "Neg");
}

TEST_F(RewriterTest, NewNodesKeepTheOrigin) {
  const auto origin = std::make_shared<const Origin>(Origin{{"model.py", 3}, "head", "aten::view"});
  g.set_origin(origin);
  EXPECT_EQ(operators({reshape(g, input({n, 6}), {n, 2, 3})}), "Reshape");
  EXPECT_EQ(model.graph().first()->origin, origin);
}

TEST_F(RewriterTest, StopsARuleThatNeverSettles) {
  model.graph().add_output(g.op("Relu", {input({n})}));
  int visits = 0;
  rewrite(model, [&](Rewriter&, Node&) { return ++visits > 0; }, 3);
  EXPECT_EQ(visits, 3);
}

}  // namespace
}  // namespace symport
