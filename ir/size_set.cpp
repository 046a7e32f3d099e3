// Among the sizes with one remainder, an expression with minima, maxima and divisions by constants
// is a line in each of finitely many pieces. So a condition on it can be solved for all sizes.
#include "ir/size_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace symport {
namespace {

using Relation = Condition::Relation;

constexpr int64_t kNoEnd = SizeSet::kNoEnd;
constexpr int64_t kLongestPeriod = 1 << 13;
constexpr int kMostPieces = 64;
// Sums and products of two numbers below it are checked in floating point, with room to spare.
constexpr double kLargest = 1e18;

int64_t remainder_of(int64_t a, int64_t b) { return (a % b + b) % b; }

// At the size k periods further on, an expression is value + k * slope, for k up to `steps`.
struct Line {
  int64_t value;
  int64_t slope = 0;
  int64_t steps = kNoEnd;
};
using MaybeLine = std::optional<Line>;

bool fits(double x) { return std::abs(x) < kLargest; }

MaybeLine sum(const Line& a, const Line& b) {
  const auto real = [](int64_t x) { return static_cast<double>(x); };
  if (!fits(real(a.value) + real(b.value)) || !fits(real(a.slope) + real(b.slope))) return {};
  return Line{a.value + b.value, a.slope + b.slope, std::min(a.steps, b.steps)};
}

MaybeLine times(const Line& a, const Line& b) {
  if (b.slope != 0) return a.slope == 0 ? times(b, a) : std::nullopt;
  const auto factor = static_cast<double>(b.value);
  if (!fits(static_cast<double>(a.value) * factor) || !fits(static_cast<double>(a.slope) * factor))
    return {};
  return Line{a.value * b.value, a.slope * b.value, std::min(a.steps, b.steps)};
}

MaybeLine quotient(const Line& a, const Line& b) {
  if (b.slope != 0 || b.value <= 0) return {};
  const int64_t whole = floored_ratio(a.value, b.value);
  const int64_t steps = std::min(a.steps, b.steps);
  if (a.slope % b.value == 0) return Line{whole, a.slope / b.value, steps};
  const int64_t rest = remainder_of(a.value, b.value);
  return Line{whole, 0,
              std::min(steps, (a.slope > 0 ? b.value - 1 - rest : rest) / std::abs(a.slope))};
}

Line negated(const Line& a) { return {-a.value, -a.slope, a.steps}; }

Line least(Line a, Line b) {
  if (std::pair(b.value, b.slope) < std::pair(a.value, a.slope)) std::swap(a, b);
  a.steps = std::min(a.steps, b.steps);
  if (a.slope > b.slope) a.steps = std::min(a.steps, (b.value - a.value) / (a.slope - b.slope));
  return a;
}

// For how many steps the line stays on its side of zero, or at it.
int64_t steps_with_one_sign(const Line& a) {
  if (a.slope == 0) return a.steps;
  if (a.value == 0) return 0;
  if ((a.value > 0) == (a.slope > 0)) return a.steps;
  return std::min(a.steps, (std::abs(a.value) - 1) / std::abs(a.slope));
}

Line broadcast_of(const Line& a, const Line& b) {
  Line result = a.value == 1 ? b : a;
  result.steps = std::min(result.steps, steps_with_one_sign({a.value - 1, a.slope, a.steps}));
  return result;
}

MaybeLine line_of(const Dim& dim, const Line& size);

MaybeLine line_of(const Atom& atom, const Line& size) {
  if (atom.symbol) return size;
  MaybeLine result = line_of(atom.operands.front(), size);
  for (size_t i = 1; result && i < atom.operands.size(); ++i) {
    const MaybeLine next = line_of(atom.operands[i], size);
    if (!next) return {};
    result = atom.kind == Atom::Kind::FloorDiv ? quotient(*result, *next)
             : atom.kind == Atom::Kind::Min    ? least(*result, *next)
             : atom.kind == Atom::Kind::Max    ? negated(least(negated(*result), negated(*next)))
                                               : broadcast_of(*result, *next);
  }
  return result;
}

MaybeLine line_of(const Dim& dim, const Line& size) {
  MaybeLine total = sum({0}, {dim.constant_term()});
  for (const Term& term : dim.terms()) {
    MaybeLine part = Line{term.coefficient};
    for (const Atom& factor : term.factors) {
      const MaybeLine next = part ? line_of(factor, size) : std::nullopt;
      part = next ? times(*part, *next) : std::nullopt;
    }
    if (!total || !part) return {};
    total = sum(*total, *part);
  }
  return total;
}

// Beyond kLongestPeriod, any larger number.
int64_t period_of(const Dim& dim) {
  int64_t period = 1;
  for (const Term& term : dim.terms()) {
    for (const Atom& atom : term.factors) {
      for (const Dim& operand : atom.operands) {
        int64_t own = period_of(operand);
        if (atom.kind == Atom::Kind::FloorDiv && !operand.is_constant())
          own *=
              std::clamp<int64_t>(atom.operands[1].constant().value_or(1), 1, 2 * kLongestPeriod);
        period = std::min(std::lcm(period, own), 2 * kLongestPeriod);
      }
    }
  }
  return period;
}

}  // namespace

Condition Condition::operator!() const {
  if (relation == Relation::NonNegative) return {-dim - 1, relation};
  return {dim, relation == Relation::Zero ? Relation::NonZero : Relation::Zero};
}

bool Condition::holds_for(int64_t value) const {
  return relation == Relation::NonNegative ? value >= 0
                                           : (value == 0) == (relation == Relation::Zero);
}

const Symbol* Condition::only_size() const {
  const Symbol* found = nullptr;
  const bool has_other = dim.any_symbol([&](const Symbol& symbol) {
    if (!found) found = &symbol;
    return symbol.id != found->id || symbol.may_be_negative;
  });
  return has_other ? nullptr : found;
}

SizeSet SizeSet::between(int64_t least, int64_t most) {
  SizeSet set;
  set.by_remainder_ = {{{least, most}}};
  return set;
}

std::optional<SizeSet> SizeSet::where(const Condition& condition) {
  const int64_t period = period_of(condition.dim);
  if (!condition.only_size() || period > kLongestPeriod) return {};
  SizeSet set;
  for (int64_t remainder = 0; remainder < period; ++remainder) {
    std::vector<Stretch>& stretches = set.by_remainder_.emplace_back();
    int64_t size = remainder;
    for (int pieces = 0; size != kNoEnd; ++pieces) {
      const MaybeLine line = line_of(condition.dim, {size, period});
      if (!line || pieces == kMostPieces) return {};
      const int64_t steps = steps_with_one_sign(*line);
      if (steps != kNoEnd && !fits(static_cast<double>(steps) * static_cast<double>(period)))
        return {};
      const int64_t last = steps == kNoEnd ? kNoEnd : size + steps * period;
      if (condition.holds_for(line->value)) {
        if (stretches.empty() || stretches.back().last != size - period)
          stretches.push_back({size, last});
        stretches.back().last = last;
      }
      size = last == kNoEnd ? kNoEnd : last + period;
    }
  }
  return set;
}

std::optional<SizeSet> SizeSet::intersection(const SizeSet& other) const {
  const int64_t common = std::lcm(period(), other.period());
  if (common > kLongestPeriod) return {};
  SizeSet set;
  for (int64_t remainder = 0; remainder < common; ++remainder) {
    std::vector<Stretch>& stretches = set.by_remainder_.emplace_back();
    for (const Stretch& a : by_remainder_[remainder % period()]) {
      for (const Stretch& b : other.by_remainder_[remainder % other.period()]) {
        Stretch both{std::max(a.first, b.first), std::min(a.last, b.last)};
        both.first += remainder_of(remainder - both.first, common);
        if (both.last != kNoEnd) both.last -= remainder_of(both.last - remainder, common);
        if (both.first <= both.last) stretches.push_back(both);
      }
    }
  }
  return set;
}

std::optional<int64_t> SizeSet::at_least(int64_t size) const {
  std::optional<int64_t> best;
  for (int64_t remainder = 0; remainder < period(); ++remainder) {
    for (const Stretch& stretch : by_remainder_[remainder]) {
      const int64_t member =
          std::max(stretch.first, size + remainder_of(remainder - size, period()));
      if (member <= stretch.last && (!best || member < *best)) best = member;
    }
  }
  return best;
}

std::optional<int64_t> SizeSet::at_most(int64_t size) const {
  std::optional<int64_t> best;
  for (int64_t remainder = 0; remainder < period(); ++remainder) {
    for (const Stretch& stretch : by_remainder_[remainder]) {
      const int64_t member =
          std::min(stretch.last, size - remainder_of(size - remainder, period()));
      if (member >= stretch.first && (!best || member > *best)) best = member;
    }
  }
  return best;
}

std::optional<std::vector<int64_t>> SizeSet::members(size_t most) const {
  std::vector<int64_t> found;
  for (auto member = at_least(0); member; member = at_least(*member + 1)) {
    if (found.size() == most) return {};
    found.push_back(*member);
  }
  return found;
}

bool SizeSet::is_full(int64_t remainder, int64_t least, int64_t most) const {
  const int64_t first = least + remainder_of(remainder - least, period());
  const int64_t last = most == kNoEnd ? most : most - remainder_of(most - remainder, period());
  return first > last || std::ranges::any_of(by_remainder_[remainder], [&](const Stretch& x) {
           return x.first <= first && last <= x.last;
         });
}

std::optional<std::string> SizeSet::describe(const std::string& name) const {
  const std::optional<int64_t> least = at_least(0);
  if (!least) return {};
  int64_t most = 0;
  std::vector<int64_t> full;
  std::vector<int64_t> vacant;
  bool is_interval = true;
  for (const std::vector<Stretch>& stretches : by_remainder_)
    most = std::max(most, stretches.empty() ? 0 : stretches.back().last);
  for (int64_t remainder = 0; remainder < period(); ++remainder) {
    is_interval = is_interval && is_full(remainder, *least, most);
    if (is_full(remainder, 0, kNoEnd)) full.push_back(remainder);
    if (by_remainder_[remainder].empty()) vacant.push_back(remainder);
  }
  if (is_interval) {
    if (most == kNoEnd) return fmt::format("{} >= {}", name, *least);
    if (most == *least) return fmt::format("{} == {}", name, most);
    return *least == 0 ? fmt::format("{} <= {}", name, most)
                       : fmt::format("{} <= {} <= {}", *least, name, most);
  }
  if (std::ssize(full) + std::ssize(vacant) != period()) return {};
  if (full.size() == 1) return fmt::format("{} % {} == {}", name, period(), full.front());
  if (vacant.size() == 1) return fmt::format("{} % {} != {}", name, period(), vacant.front());
  return {};
}

}  // namespace symport
