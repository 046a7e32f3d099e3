#include "exporter/resolve/policy.h"

#include <gtest/gtest.h>

#include <vector>

namespace symport {
namespace {

std::vector<Evidence> all_evidence() {
  std::vector<Evidence> all;
  for (int side = 0; side <= static_cast<int>(OtherSide::Repeats); ++side) {
    for (int flags = 0; flags < 32; ++flags) {
      const auto has = [&](int bit) { return (flags >> bit & 1) != 0; };
      all.push_back({has(0), has(1), static_cast<OtherSide>(side), has(2), has(3), has(4)});
    }
  }
  return all;
}

TEST(Policy, OnlyAlgebraOrTheOtherSideProves) {
  for (const Evidence& evidence : all_evidence()) {
    const bool has_proof =
        evidence.follows_from_sizes || evidence.other_side == OtherSide::SameGraph ||
        evidence.other_side == OtherSide::Joinable || evidence.other_side == OtherSide::Leaves ||
        evidence.other_side == OtherSide::Repeats;
    EXPECT_EQ(decide(evidence, true) <= Verdict::BecomesIf, has_proof);
  }
}

TEST(Policy, NothingIsLeftOpenUnlessTheUserSaysSo) {
  for (const Evidence& evidence : all_evidence()) {
    const Verdict verdict = decide(evidence, true);
    EXPECT_NE(verdict, Verdict::Unchecked);
    EXPECT_TRUE(verdict != Verdict::Vouched || evidence.is_vouched);
    EXPECT_TRUE(verdict != Verdict::Fitted || evidence.is_fitted);
  }
}

TEST(Policy, TheOptionLeavesOutOnlyTheModelsOwnAssertions) {
  for (const Evidence& evidence : all_evidence()) {
    const bool is_assertion =
        evidence.other_side == OtherSide::Rejects && !evidence.follows_from_sizes;
    EXPECT_EQ(decide(evidence, false), is_assertion ? Verdict::Unchecked : decide(evidence, true));
  }
}

TEST(Policy, WherePyTorchRaisesTheFileDoes) {
  for (const OtherSide side : {OtherSide::Rejects, OtherSide::Raises})
    EXPECT_EQ(decide({.other_side = side, .pins_inputs = true}, true), Verdict::Precondition);
}

TEST(Policy, ASideThatCannotBeInTheFileIsCheckedUnlessThatPinsTheInputs) {
  for (const OtherSide side : {OtherSide::Unknown, OtherSide::Unjoinable}) {
    EXPECT_EQ(decide({.other_side = side}, true), Verdict::Limit);
    EXPECT_EQ(decide({.other_side = side, .pins_inputs = true}, true), Verdict::Refused);
  }
}

TEST(Policy, TheWayOutOfARolledLoopIsNeitherCheckedNorVouchedFor) {
  for (const bool flag : {false, true}) {
    Evidence evidence{false, flag, OtherSide::Leaves, flag, flag, flag};
    EXPECT_EQ(decide(evidence, true), Verdict::EndsLoop);
    evidence.other_side = OtherSide::Repeats;
    EXPECT_EQ(decide(evidence, true), Verdict::ProvedByLoop);
  }
}

TEST(Policy, AnUnrolledLoopIsRefusedUnlessTheDeclaredRangeFixesItsCount) {
  EXPECT_EQ(decide({.other_side = OtherSide::Loop}, true), Verdict::Refused);
  EXPECT_EQ(decide({.follows_from_declared_ranges = true, .other_side = OtherSide::Loop}, true),
            Verdict::Declared);
}

TEST(Policy, ABranchOutsideTheDeclaredRangeIsKeptWhereItCanBe) {
  EXPECT_EQ(decide({.follows_from_declared_ranges = true, .other_side = OtherSide::Joinable}, true),
            Verdict::BecomesIf);
}

}  // namespace
}  // namespace symport
