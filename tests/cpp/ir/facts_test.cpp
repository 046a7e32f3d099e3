#include "ir/facts.h"

#include <gtest/gtest.h>

#include <random>

namespace symport {
namespace {

using Relation = Condition::Relation;

Condition at_least(const Dim& a, const Dim& b) { return {a - b, Relation::NonNegative}; }
Condition equal(const Dim& a, const Dim& b) { return {a - b, Relation::Zero}; }

class FactsTest : public testing::Test {
 protected:
  std::string described(const Condition& condition) const {
    return SizeSet::where(condition).value().describe("n").value_or("");
  }

  bool holds(const Condition& condition, int64_t n_size, int64_t t_size) const {
    return condition.holds_for(
        condition.dim.evaluate({{n.symbol()->id, n_size}, {t.symbol()->id, t_size}}).value());
  }

  int64_t pick(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random() % static_cast<uint64_t>(most - least + 1));
  }

  Dim random_dim(int depth, const Shape& leaves) {
    if (depth == 0) return leaves[pick(0, std::ssize(leaves) - 1)];
    const Dim inner = random_dim(depth - 1, leaves);
    switch (pick(0, 5)) {
      case 0:
        return floor_div(inner + pick(0, 7), pick(2, 5));
      case 1:
        return mod(inner, pick(2, 6));
      case 2:
        return min(inner, pick(1, 30));
      case 3:
        return max(inner, pick(1, 30));
      case 4:
        return inner * pick(-3, 3);
      default:
        return inner - random_dim(depth - 1, leaves);
    }
  }

  Condition random_condition(const Shape& leaves) {
    return {random_dim(static_cast<int>(pick(0, 3)), leaves) - pick(0, 6),
            static_cast<Relation>(pick(0, 2))};
  }

  std::mt19937_64 random{1};
  DimTable table;
  Dim n = table.named("n");
  Dim t = table.named("t");
  Facts facts;
};

TEST_F(FactsTest, AConditionIsToldByTheSizesAtWhichItHolds) {
  EXPECT_EQ(described(at_least(1, ceil_div(n, 128))), "n <= 128");
  EXPECT_EQ(described(equal(ceil_div(n, 8), 4)), "25 <= n <= 32");
  EXPECT_EQ(described(equal(mod(-n, 8), 0)), "n % 8 == 0");
  EXPECT_EQ(described(equal(min(n, 7), 7)), "n >= 7");
}

TEST_F(FactsTest, ASetHasExactlyTheSizesAtWhichItsConditionHolds) {
  int solved = 0;
  for (int round = 0; round < 400; ++round) {
    const Condition condition = random_condition({n});
    const std::optional<SizeSet> sizes =
        condition.only_size() ? SizeSet::where(condition) : std::nullopt;
    if (!sizes) continue;
    ++solved;
    for (const int64_t first : {0, 1'000'000}) {
      for (int64_t size = first; size < first + 150; ++size)
        ASSERT_EQ(sizes->at_least(size) == size, holds(condition, size, 0))
            << to_string(condition.dim) << " at " << size;
    }
  }
  EXPECT_GT(solved, 300);
}

TEST_F(FactsTest, WhatIsDecidedHoldsWhereverTheFactsDo) {
  int decided = 0;
  for (int round = 0; round < 600; ++round) {
    const Shape leaves{n, t, n * t};
    const Condition first = random_condition(leaves);
    const Condition second = random_condition(leaves);
    const Condition asked = random_condition(leaves);
    Facts known;
    known.add(first);
    known.add(second);
    const std::optional<bool> answer = known.decide(asked);
    decided += answer.has_value();
    for (int64_t i = 0; answer && i < 900; ++i) {
      if (!holds(first, i / 30, i % 30) || !holds(second, i / 30, i % 30)) continue;
      ASSERT_EQ(holds(asked, i / 30, i % 30), *answer) << to_string(asked.dim);
    }
  }
  EXPECT_GT(decided, 50);
}

TEST_F(FactsTest, AMultipleOfEightIsEven) {
  facts.add(equal(mod(n, 8), 0));
  EXPECT_EQ(facts.decide(equal(mod(n, 2), 0)), true);
  EXPECT_EQ(facts.decide(equal(n, 12)), false);
  EXPECT_EQ(facts.decide(equal(mod(n, 16), 0)), std::nullopt);
}

TEST_F(FactsTest, ATensorWithElementsHasNoEmptyAxis) {
  facts.add(!equal(32 * n * t, 0));
  EXPECT_EQ(facts.decide(at_least(t, 1)), true);
  EXPECT_EQ(facts.decide(at_least(t, 2)), std::nullopt);
}

}  // namespace
}  // namespace symport
