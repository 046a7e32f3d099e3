#include "tests/cpp/graph_fixture.h"

namespace symport {
namespace {

class BuilderTest : public GraphTest {
 protected:
  Value x = input({n, t});
};

TEST_F(BuilderTest, EqualNodesAreSharedUnlessRandom) {
  EXPECT_EQ(g.op("Relu", {x}), g.op("Relu", {x}));
  EXPECT_NE(g.op("Softmax", {x}, {{"axis", 0}}), g.op("Softmax", {x}, {{"axis", 1}}));
  EXPECT_NE(g.op("RandomNormalLike", {x}), g.op("RandomNormalLike", {x}));
}

TEST_F(BuilderTest, ARefusedNodeLeavesNoTrace) {
  EXPECT_THROW(g.op("Not", {x}), ExportError);
  EXPECT_EQ(model.graph().first(), nullptr);
  EXPECT_TRUE(x.uses().empty());
}

TEST_F(BuilderTest, ArithmeticOnSizesFolds) {
  const Value rows = g.op("Gather", {g.op("Shape", {x}), g.integer(0)});
  const Value more = g.op("Add", {rows, g.integer(3)});
  EXPECT_EQ(more.as_dims(), Shape{n + 3});
  EXPECT_EQ(g.op("Sub", {more, rows}), g.integer(3));
}

TEST_F(BuilderTest, SizesAreComputedFromATensorThatHasThem) {
  model.graph().add_output(g.dims({2, 3, 2 * t}));
  EXPECT_EQ(body(), R"(
%0: int64[1] = Shape(%a) {end=2, start=1}
%1: int64[1] = Mul(%0, [2])
%2: int64[3] = Concat([2, 3], %1) {axis=0}
return %2)");
}

TEST_F(BuilderTest, ASliceThatEndsFarBeforeTheAxisIsEmpty) {
  EXPECT_EQ(slice(g, input({5}), 0, 0, -kToEnd).shape(), Shape{0});
}

TEST_F(BuilderTest, ASizeThatKeepsGrowingBecomesASymbol) {
  Value doubling = x;
  Value claimed = x;
  for (int step = 0; step < 200; ++step) {
    doubling = concat(g, {doubling, slice(g, doubling, 1, -2, kToEnd)}, 1);
    const Dim rest = claimed.dim(1) - floor_div(claimed.dim(1), 3);
    claimed = g.with_shape(slice(g, claimed, 1, 0, rest), {n, rest});
    ASSERT_LT(to_string(Shape{doubling.dim(1), claimed.dim(1)}).size(), 10000);
  }
  EXPECT_EQ(doubling.dim(0), n);
}

TEST_F(BuilderTest, ABranchKeepsTheSizesThatBothSidesShare) {
  const Value result = g.branch(
      input({}, DType::Bool), [&] { return Values{x}; },
      [&] { return Values{concat(g, {x, x}, 1)}; })[0];
  EXPECT_EQ(result.dim(0), n);
  ASSERT_NE(result.dim(1).symbol(), nullptr);
  EXPECT_FALSE(result.dim(1).symbol()->from_input);
}

TEST_F(BuilderTest, ANodeOfABranchIsNotReusedOutsideIt) {
  Value inner;
  const auto relu = [&] { return Values{inner = g.op("Relu", {x})}; };
  g.branch(input({}, DType::Bool), relu, relu);
  EXPECT_NE(g.op("Relu", {x}), inner);
}

TEST_F(BuilderTest, ALoopLoosensOnlyTheSizesThatChange) {
  const Values results = g.loop(g.dim(t), {}, {x}, [&](Value index, const Values& carried) {
    return Builder::Iteration{{concat(g, {carried[0], x}, 0)}, {}, {index}};
  });
  EXPECT_NE(results[0].dim(0), n);
  EXPECT_EQ(results[0].dim(1), t);
  EXPECT_EQ(results[1].shape(), Shape{t});
}

}  // namespace
}  // namespace symport
