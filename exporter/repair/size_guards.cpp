// Guards that follow sizes. Each is decided by probes at sizes that flip it, where there are any.
#include <algorithm>

#include "exporter/repair/resolver.h"

namespace symport {
namespace {

constexpr int64_t kLargestCandidate = 1 << 20;
// A branch's two sides may agree at the boundary and nowhere else, so one probe is not enough.
constexpr int kFlipsWanted = 2;
constexpr int kMostAttempts = 5;
constexpr size_t kMostNumbersMultiplied = 8;

// The nearest first, and 0 last. `n // 16 == 14` holds at a product of the guard's own numbers.
Ints candidate_sizes(int64_t size, std::set<int64_t> numbers) {
  std::set<int64_t> sizes{size * 2, size / 2, size * 3};
  for (int64_t step = 1; step <= 16; ++step) sizes.insert({size + step, size - step, step});
  for (int64_t power = 32; power <= kLargestCandidate; power *= 2)
    sizes.insert({power, power + 1, power * 3 / 2});
  numbers.erase(numbers.upper_bound(kLargestCandidate), numbers.end());
  for (const int64_t number : numbers) {
    sizes.insert({number - 1, number, number + 1});
    if (numbers.size() > kMostNumbersMultiplied) continue;
    for (const int64_t other : numbers) sizes.insert(std::min(number * other, kLargestCandidate));
  }
  Ints sorted(sizes.upper_bound(0), sizes.end());
  std::ranges::stable_sort(sorted, {}, [&](int64_t other) { return std::abs(other - size); });
  sorted.push_back(0);
  std::erase(sorted, size);
  return sorted;
}

}  // namespace

Resolver::Flips Resolver::find_flips(const Guard& guard) {
  const Ingredients ingredients(guard);
  const AxisSizes& base = path_.probe.sizes;
  bool is_ever_flipped = false;
  bool may_be_reached = ingredients.axes.size() != 1;
  const auto stays_on_path = [&](const AxisSizes& sizes) {
    bool stays = true;
    bool is_ruled_out = false;
    for (const Guard* earlier = guards().data(); earlier != &guard && !is_ruled_out; ++earlier) {
      if (verdict(*earlier) < Verdict::Precondition || !guards_->flips(*earlier, sizes)) continue;
      stays = false;
      // No size of another axis can make up for it.
      is_ruled_out = (is_before_fork(guard) || !joined_.contains(earlier->node)) &&
                     Ingredients(*earlier).axes == ingredients.axes;
    }
    is_ever_flipped = true;
    may_be_reached = may_be_reached || !is_ruled_out;
    return stays;
  };
  std::vector<std::vector<AxisSizes>> by_axis;
  for (const std::string& axis : bench_.probes.free_axes()) {
    std::vector<AxisSizes>& found = by_axis.emplace_back();
    for (const int64_t size : candidate_sizes(base.at(axis), ingredients.numbers)) {
      for (const AxisSizes& sizes : bench_.probes.moving(base, axis, size)) {
        if (guards_->flips(guard, sizes) && stays_on_path(sizes)) found.push_back(sizes);
      }
      if (std::ssize(found) >= kMostAttempts) break;
    }
  }
  Flips flips{{}, !guard.needs_empty_input && (may_be_reached || !is_ever_flipped)};
  for (size_t rank = 0; rank < kMostAttempts; ++rank) {
    for (const std::vector<AxisSizes>& found : by_axis) {
      if (rank < found.size() && !std::ranges::count(flips.sizes, found[rank]))
        flips.sizes.push_back(found[rank]);
    }
  }
  return flips;
}

void Resolver::probe_guard(const Guard& guard) {
  std::set<AxisSizes> passed;
  for (const auto& [probe, outcome] : outcomes_) {
    if (outcome == Outcome::Passed && guards_->flips(guard, probe.first))
      passed.insert(probe.first);
  }
  const Flips flips = std::ssize(passed) < kFlipsWanted ? find_flips(guard) : Flips{};
  int raised = 0;
  int attempts = 0;
  std::vector<AxisSizes> distant;
  for (const AxisSizes& sizes : flips.sizes) {
    if (std::ssize(passed) >= kFlipsWanted || attempts == kMostAttempts) break;
    if (!is_affordable(sizes)) {
      distant.push_back(sizes);
      continue;
    }
    const Outcome outcome = try_probe({sizes});
    if (verdict(guard) != Verdict::Open) break;
    if (outcome == Outcome::Passed) passed.insert(sizes);
    raised += outcome == Outcome::Raised;
    ++attempts;
  }
  const bool is_branch = guard.is(Escape::Kind::Branch);
  const bool is_one_of_several = is_branch && raised > 0 && passed.empty() &&
                                 verdict(guard) == Verdict::Open && probe_named_sizes(guard);
  // The sizes that flip a branch may be refused by another line, as too small for a window. Those
  // that flip it together are not searched for.
  const bool always_raises = raised > 0 && raised == std::ssize(flips.sizes) &&
                             raised < kMostAttempts && Ingredients(guard).axes.size() < 2;
  if (verdict(guard) != Verdict::Open) {
    // A probe has decided it.
  } else if (!passed.empty()) {
    decide(guard, Verdict::Harmless);
    is_branch ? look_behind(guard, passed) : look_for_threshold(guard);
  } else if (is_one_of_several || (flips.sizes.empty() && !(is_branch && flips.may_be_reached))) {
    decide(guard, Verdict::Harmless);
  } else if (!is_branch) {
    decide(guard, raised > 0                         ? Verdict::Precondition
                  : repaired_.contains(guard.escape) ? Verdict::Harmless
                                                     : Verdict::Check);
  } else if (always_raises) {
    decide(guard, changes_nothing(guard) ? Verdict::Harmless : Verdict::Precondition);
  } else {
    settle_by_forcing(guard, distant, raised > 0);
  }
  if (passed.empty() && raised == 0) return;
  // The probes that decided this guard flipped every other test of the same condition too.
  decide_repeats(guard, [&](const Guard& later) {
    return verdict(later) != Verdict::Open || later.is(Escape::Kind::Number);
  });
}

// A loop over chunks takes a second step only at a large size, which no forced number stands for.
void Resolver::probe_far(const Guard& guard) {
  const AxisSizes& base = path_.probe.sizes;
  const Strings& free = bench_.probes.free_axes();
  for (const std::string& axis : Ingredients(guard).axes) {
    if (!std::ranges::count(free, axis)) continue;
    for (int64_t factor = 64; factor > 2; factor /= 2) {
      const std::vector<AxisSizes> ways = bench_.probes.moving(base, axis, base.at(axis) * factor);
      if (is_affordable(ways.front()) && is_worth_a_run(ways.front()) && probe_until_passed(ways))
        break;
    }
  }
}

}  // namespace symport
