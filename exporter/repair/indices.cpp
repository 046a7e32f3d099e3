// Numbers that pick an item of a Python list. Its items follow no formula, so each is asked for.
#include <algorithm>
#include <numeric>

#include "exporter/repair/constants.h"
#include "exporter/repair/resolver.h"

namespace symport {
namespace {

constexpr int64_t kLongestList = 1024;
constexpr int64_t kMostItemsTried = 128;

}  // namespace

std::optional<Trace> Resolver::with_index(const Guard& guard, int64_t index) {
  Forced forced = pinned();
  for (const Guard& each : guards()) {
    if (&each == &guard || (each.is(Escape::Kind::Number) && each.repeats(guard)))
      forced[each.escape->ordinal] = static_cast<double>(index);
  }
  return bench_.try_trace(path_.probe, forced);
}

void Resolver::settle_index(const Guard& guard) {
  int64_t taken = std::max<int64_t>(static_cast<int64_t>(guard.expected()), 0);
  int64_t length = taken + kLongestList;
  if (with_index(guard, length)) return;
  while (taken + 1 < length) {
    const int64_t middle = std::midpoint(taken, length);
    (with_index(guard, middle) ? taken : length) = middle;
  }
  const int64_t step = 1 + (length - 1) / kMostItemsTried;
  std::vector<Trace> others;
  bool has_effect = false;
  for (int64_t index = -length; index < length; index += step) {
    std::optional<Trace> other = with_index(guard, index);
    if (!other) continue;
    const Difference difference = compare(*other);
    if (difference.structure)
      refuse_loop(*guard.node, guard.follows == Guard::Follows::Data ? "the data" : "a size");
    has_effect = has_effect || !difference.empty();
    others.push_back(*std::move(other));
  }
  if (!has_effect) return;
  repaired_.merge(repair_constants(path_.trace, others, bench_.report.repairs, guard.escape));
  throw Repaired{};
}

void Resolver::settle_indices() {
  for (const Guard& guard : guards()) {
    const auto is_repeated = [&](const Guard& earlier) {
      return guard.repeats(earlier) && indices_.contains(earlier.escape);
    };
    if (guard.is(Escape::Kind::Number) && guard.escape->site.is_subscript &&
        verdict(guard) == Verdict::Open && std::ranges::none_of(guards(), is_repeated) &&
        indices_.insert(guard.escape).second) {
      settle_index(guard);
    }
  }
}

}  // namespace symport
