#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/dim.h"

namespace symport {

// A statement about sizes: `dim` compared with zero.
struct Condition {
  enum class Relation : uint8_t { Zero, NonZero, NonNegative };

  Dim dim;
  Relation relation;

  Condition operator!() const;
  bool holds_for(int64_t value) const;
  // The symbol, if it has exactly one and that is never negative.
  const Symbol* only_size() const;
};

// A set of sizes, exactly: for each remainder of some period, the stretches that belong to it.
class SizeSet {
 public:
  static constexpr int64_t kNoEnd = INT64_MAX;

  static SizeSet between(int64_t least, int64_t most = kNoEnd);
  // The sizes at which a condition on one size holds. Nothing if it has a product of that size with
  // itself, or too long a period.
  static std::optional<SizeSet> where(const Condition& condition);
  // Nothing if the common period is too long.
  std::optional<SizeSet> intersection(const SizeSet& other) const;

  bool empty() const { return !at_least(0); }
  // The nearest member on that side.
  std::optional<int64_t> at_least(int64_t size) const;
  std::optional<int64_t> at_most(int64_t size) const;
  // Nothing if there are more than `most`.
  std::optional<std::vector<int64_t>> members(size_t most) const;
  // Such as "batch <= 128" or "time % 8 == 0"; nothing if it has no such short form.
  std::optional<std::string> describe(const std::string& name) const;

 private:
  struct Stretch {
    int64_t first;
    int64_t last;
  };

  int64_t period() const { return std::ssize(by_remainder_); }
  // Whether it has all sizes from `least` to `most` that the stretches of a remainder can have.
  bool is_full(int64_t remainder, int64_t least, int64_t most) const;

  std::vector<std::vector<Stretch>> by_remainder_;
};

}  // namespace symport
