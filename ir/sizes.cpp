#include "ir/sizes.h"

#include <algorithm>

namespace symport {
namespace {

constexpr int kMostAtoms = 256;

// Counts `atoms_left` down, and stops when none is left.
bool fits(const Dim& dim, int& atoms_left) {
  for (const Term& term : dim.terms()) {
    for (const Atom& factor : term.factors) {
      if (--atoms_left < 0) return false;
      for (const Dim& operand : factor.operands) {
        if (!fits(operand, atoms_left)) return false;
      }
    }
  }
  return true;
}

}  // namespace

Dim total_size(const Shape& sizes) {
  std::vector<Term> terms;
  for (const Dim& size : sizes) {
    terms.push_back({size.constant_term(), {}});
    terms.insert(terms.end(), size.terms().begin(), size.terms().end());
  }
  return {0, std::move(terms)};
}

Shape clamped_range(const Shape& shape, int64_t start, int64_t end) {
  const auto place = [&, rank = std::ssize(shape)](int64_t bound) {
    return shape.begin() + std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
  };
  return {place(start), std::max(place(start), place(end))};
}

std::optional<Ints> extra_unit_axes(const Shape& longer, const Shape& shorter) {
  Ints extra;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      extra.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(extra) : std::nullopt;
}

bool is_unwieldy(const Dim& dim) {
  int atoms_left = kMostAtoms;
  return !fits(dim, atoms_left);
}

}  // namespace symport
