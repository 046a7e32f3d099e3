#include "tests/cpp/optimize/optimize_fixture.h"

namespace symport {
namespace {

using LayoutTest = OptimizeTest;

TEST_F(LayoutTest, TargetsBecomeConstants) {
  const Value x = input({n, t, 6});
  EXPECT_EQ(optimized({reshape(g, x, {n, t, 2, 3}), reshape(g, x, {2 * n * t, 3})}), R"(
%0: float32[n, t, 2, 3] = Reshape(%a, [0, 0, 2, 3])
%1: float32[2*n*t, 3] = Reshape(%a, [-1, 3])
return %0, %1)");
}

TEST_F(LayoutTest, TheRestIsNeverAskedBesideASizeThatMayBeZero) {
  EXPECT_TRUE(stays({reshape(g, input({n, t, 6}), {n, 2 * t, 3})}));
}

TEST_F(LayoutTest, OtherOperatorsNeedNoTarget) {
  const Value x = input({n, t, 6});
  EXPECT_EQ(operators({reshape(g, x, {n, 6 * t}), reshape(g, x, {1, n, t, 6}),
                       reshape(g, input({1, n, t}), {n, t})}),
            "Flatten Unsqueeze Squeeze");
}

TEST_F(LayoutTest, AllowZeroGoesOnlyWhereThereIsNoZero) {
  EXPECT_EQ(optimized({reshape(g, input({6}), {2, 3}), reshape(g, input({3, 0}), {0, 2})}), R"(
%0: float32[2, 3] = Reshape(%a, [2, 3])
%1: float32[0, 2] = Reshape(%b, [0, 2]) {allowzero=1}
return %0, %1)");
}

TEST_F(LayoutTest, ChainsOfReshapesMerge) {
  const Value x = input({n, 6});
  const Value split = unsqueeze(g, reshape(g, x, {2 * n, 3}), {1});
  const Value moved = swap_axes(g, split, 1, 2);
  EXPECT_EQ(optimized({g.op("Reshape", {moved, g.integers({0, 3})}), reshape(g, split, {n, 6})}),
            R"(
%0: float32[2*n, 3] = Reshape(%a, [-1, 3])
return %0, %a)");
}

TEST_F(LayoutTest, ACopiedSizeKeepsTheReshapeThatItIsCopiedFrom) {
  const Value swapped = reshape(g, input({n, t, 6}), {t, n, 6});
  EXPECT_TRUE(stays({g.op("Reshape", {swapped, g.integers({0, 0, 2, 3})})}));
}

TEST_F(LayoutTest, LayoutCancelsAcrossElementwiseOperators) {
  const Value x = input({n, 6});
  const Value tanh = g.op("Tanh", {reshape(g, x, {n, 2, 3})});
  const Value twice = g.op("Mul", {number(2), swap_axes(g, x, 0, 1)});
  EXPECT_EQ(operators({reshape(g, tanh, {n, 6}), swap_axes(g, twice, 0, 1)}), "Tanh Mul");
}

TEST_F(LayoutTest, LayoutStaysAroundAnOperandWithAxes) {
  const Value x = input({3, 3});
  const Value row = input({3});
  const Value turned = swap_axes(g, g.op("Add", {swap_axes(g, x, 0, 1), row}), 0, 1);
  const Value flat = g.op("Reshape", {x, g.integers({9})});
  EXPECT_TRUE(stays({turned, g.op("Reshape", {g.op("Softmax", {flat}), g.integers({3, 3})})}));
}

TEST_F(LayoutTest, AdjacentSizesAreReadTogether) {
  input({2, n, t});
  EXPECT_EQ(optimized({g.dims({n, t})}), R"(
%0: int64[2] = Shape(%a) {start=1}
return %0)");
}

TEST_F(LayoutTest, SizesInAnotherOrderAreJoined) {
  input({n, t});
  EXPECT_TRUE(stays({g.dims({t, n})}));
}

TEST_F(LayoutTest, TransposesCompose) {
  const Value x = transpose(g, input({n, t, 2}), {1, 2, 0});
  EXPECT_EQ(optimized({transpose(g, x, {0, 2, 1}), transpose(g, x, {2, 0, 1})}), R"(
%0: float32[t, n, 2] = Transpose(%a) {perm=[1, 0, 2]}
return %0, %a)");
}

TEST_F(LayoutTest, ASquareIsStillTransposed) {
  EXPECT_TRUE(stays({swap_axes(g, input({n, n}), 0, 1)}));
}

TEST_F(LayoutTest, GemmTransposesByItself) {
  const Value a = swap_axes(g, input({3, n}), 0, 1);
  const Value b = swap_axes(g, input({3, 2}), 0, 1);
  EXPECT_EQ(optimized({g.op("Gemm", {a, b}, {{"transB", 1}})}), R"(
%0: float32[n, 2] = Gemm(%a, %b) {transA=1, transB=0}
return %0)");
}

TEST_F(LayoutTest, WholeSlicesAndEmptyPadsGo) {
  Value x = g.op("Slice", {input({n, 3}), g.integers({0}), g.dims({n})});
  x = g.op("Pad", {x, g.integers({0, 0, 0, 0})});
  x = g.op("Tile", {g.op("Expand", {x, g.integers({1, 3})}), g.integers({1, 1})});
  x = g.op("Dropout", {g.op("Concat", {x}, {{"axis", 0}})});
  EXPECT_EQ(optimized({x}), "\nreturn %a");
}

TEST_F(LayoutTest, FlipsAndShiftsKeepTheShapeAndStay) {
  const Value x = input({4});
  EXPECT_TRUE(stays({slice(g, x, 0, -1, INT64_MIN, -1), g.op("Pad", {x, g.integers({1, -1})})}));
}

TEST_F(LayoutTest, SlicesThatTakeEverythingAreOneSplit) {
  const Value x = input({n, 6});
  const Value back = g.op("Neg", {slice(g, x, 1, -2, kToEnd)});
  EXPECT_EQ(optimized({concat(g, {back, slice(g, x, 1, 0, 4)}, 1)}), R"(
%0: float32[n, 4], %1: float32[n, 2] = Split(%a, [4, 2]) {axis=1}
%2: float32[n, 2] = Neg(%1)
%3: float32[n, 6] = Concat(%2, %0) {axis=1}
return %3)");
}

TEST_F(LayoutTest, SlicesThatOverlapOrSkipStay) {
  const Value x = input({n, 6});
  const Value y = input({n, 6});
  EXPECT_TRUE(stays(
      {slice(g, x, 1, 0, 4), slice(g, x, 1, 3, 5), slice(g, y, 1, 0, 6, 2), slice(g, y, 1, 3, 6)}));
}

TEST_F(LayoutTest, SlicesMergeOnlyAcrossAxes) {
  const Value x = input({n, 6});
  EXPECT_EQ(operators({slice(g, slice(g, x, 0, 1, 3), 1, 0, 5, 2)}), "Slice");
}

TEST_F(LayoutTest, TwoSlicesOfOneAxisStay) {
  EXPECT_TRUE(stays({slice(g, slice(g, input({n}), 0, 1, 4), 0, 1, 2)}));
}

TEST_F(LayoutTest, ConcatsFlattenAndUndoASplit) {
  const Value x = input({n, 4});
  const Values halves = g.op("Split", {x, g.integers({2, 2})}, {{"axis", 1}}, Outputs{2});
  const Value twice = concat(g, {concat(g, halves, 1), x}, 0);
  EXPECT_EQ(optimized({concat(g, {twice, input({0, 4}), x}, 0)}), R"(
%0: float32[3*n, 4] = Concat(%a, %a, %a) {axis=0}
return %0)");
}

TEST_F(LayoutTest, AConcatUndoesAWideSplit) {
  const Value x = input({n, 100});
  const Values columns = g.op("Split", {x}, {{"axis", 1}, {"num_outputs", 100}}, Outputs{100});
  EXPECT_EQ(optimized({concat(g, columns, 1)}), "\nreturn %a");
}

TEST_F(LayoutTest, ConcatsAlongOtherAxesStay) {
  const Value x = input({n, 4});
  const Values halves = g.op("Split", {x, g.integers({2, 2})}, {{"axis", 1}}, Outputs{2});
  EXPECT_TRUE(stays({concat(g, {concat(g, halves, 0), input({2 * n, t})}, 1)}));
}

TEST_F(LayoutTest, BroadcastingReplacesExpand) {
  const Value x = input({n, t});
  const Value mask = expand(g, input({n, 1}, DType::Bool), {n, t});
  const Value bias = g.op("Where", {mask, number(0), number(-9)});
  const Value twos = full(g, {n, t}, 2, DType::Float32);
  EXPECT_EQ(operators({g.op("Mul", {g.op("Add", {x, bias}), twos})}), "Where Add Mul");
}

TEST_F(LayoutTest, OnlyTheLastOfTwoExpandsIsNeeded) {
  const Value rows = g.op("Expand", {input({1}), g.integers({3})});
  EXPECT_EQ(operators({g.op("Expand", {rows, g.integers({2, 3})})}), "Expand");
}

TEST_F(LayoutTest, AnExpandThatSetsTheShapeStays) {
  const Value rows = g.op("Expand", {input({1}), g.integers({3})});
  const Value sum = g.op("Add", {rows, input({n, 1})});
  EXPECT_TRUE(stays({sum, g.op("Expand", {rows, g.integers({2, 1})})}));
}

}  // namespace
}  // namespace symport
