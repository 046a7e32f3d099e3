#include "ir/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace symport {
namespace {

class DimTest : public testing::Test {
 protected:
  DimTable table;
  Dim n = table.named("n");
  Dim t = table.named("t");
};

TEST_F(DimTest, PolynomialsHaveOneForm) {
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(to_string(2 * n * t - t + 3), "2*n*t - t + 3");
  EXPECT_EQ(n + t - n - t, 0);
}

TEST_F(DimTest, ExactDivisionCancels) {
  EXPECT_EQ(floor_div(12 * n * t, 4 * n), 3 * t);
  EXPECT_EQ(floor_div(n * t + n, t + 1), n);
  EXPECT_EQ(mod(6 * n + 1, 3), 1);
}

TEST_F(DimTest, NestedDivisionsMerge) {
  EXPECT_EQ(ceil_div(ceil_div(n, 2), 2), ceil_div(n, 4));
  EXPECT_EQ(to_string(ceil_div(n, 4)), "floor((n + 3)/4)");
}

TEST_F(DimTest, PaddingToWholeWindowsAndCroppingRestoresTheSize) {
  const Dim cells = floor_div(n, 4);
  EXPECT_EQ(min(cells, cells + mod(-cells, 7)), cells);
}

TEST_F(DimTest, ARangeOverAnAxisBroadcastsToThatAxis) {
  EXPECT_EQ(broadcast(max(n - 2, 0), n - 2), n - 2);
}

TEST_F(DimTest, MinimaUseWhatIsProvable) {
  EXPECT_EQ(min(n, n + t), n);
  EXPECT_EQ(min(floor_div(n, 2), n), floor_div(n, 2));
  EXPECT_EQ(max(min(n, 4), 0), min(n, 4));
  EXPECT_EQ(to_string(min(n, 1)), "min(1, n)");
  EXPECT_FALSE(provably_nonnegative(table.fresh_integer()));
}

TEST_F(DimTest, ClampsOfAChainDoNotNest) {
  EXPECT_EQ(max(max(t - 1, 0) - 2, 0), max(t - 3, 0));
  EXPECT_EQ(min(min(t, 9) + 1, n), min(min(t + 1, n), 10));
}

TEST_F(DimTest, AnOverflowProvesNothing) {
  const Sizes sizes{{n.symbol()->id, 7}};
  EXPECT_EQ(min(n - 2, INT64_MAX).evaluate(sizes), 5);
  EXPECT_EQ(max(2 - n, -INT64_MAX).evaluate(sizes), -5);
  EXPECT_FALSE(provably_less_equal(INT64_MAX, -2));
  EXPECT_FALSE(provably_less(3, INT64_MIN));
  EXPECT_FALSE(provably_less(INT64_MAX, n));
  EXPECT_TRUE(provably_less(-2, INT64_MAX));
}

TEST_F(DimTest, BroadcastKeepsANameOnlyWhereItMust) {
  EXPECT_EQ(broadcast(n, min(n, 512)), n);
  EXPECT_EQ(broadcast(n, Dim(4)), 4);
  EXPECT_EQ(to_string(broadcast(t, n)), "broadcast(n, t)");
}

TEST_F(DimTest, RandomExpressionsKeepTheirValueAndTheirSign) {
  std::mt19937 random(0);
  const auto pick = [&](size_t count) { return static_cast<int64_t>(random() % count); };
  for (int round = 0; round < 1500; ++round) {
    const Sizes sizes{{n.symbol()->id, pick(9)}, {t.symbol()->id, pick(9)}};
    std::vector<std::pair<Dim, int64_t>> pool{{n, *n.evaluate(sizes)}, {t, *t.evaluate(sizes)}};
    for (int step = 0; step < 5; ++step) {
      const int64_t k = pick(9) - 3;
      pool.emplace_back(k, k);
      const auto [a, x] = pool[pick(pool.size())];
      const auto [b, y] = pool[pick(pool.size())];
      const int64_t op = pick(y == 0 ? 5 : 7);
      if (op == 0) pool.emplace_back(a + b, x + y);
      if (op == 1) pool.emplace_back(a - b, x - y);
      if (op == 2) pool.emplace_back(a * b, x * y);
      if (op == 3) pool.emplace_back(min(a, b), std::min(x, y));
      if (op == 4) pool.emplace_back(max(a, b), std::max(x, y));
      if (op >= 5) pool.emplace_back(floor_div(a, b), std::floor(1.0 * x / y));
      const auto& [dim, value] = pool.back();
      ASSERT_EQ(dim.evaluate(sizes), value) << to_string(dim);
      ASSERT_TRUE(value >= 0 || !provably_nonnegative(dim)) << to_string(dim);
    }
  }
}

}  // namespace
}  // namespace symport
