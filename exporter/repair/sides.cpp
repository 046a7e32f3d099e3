// Finding the other side of a branch, and whether it does anything else.
#include <algorithm>

#include "exporter/repair/resolver.h"
#include "passes/aten/mutation.h"

namespace symport {
namespace {

// How many further tests are turned, one behind another, as in `a and b and c`.
constexpr int kDeepestTest = 4;
constexpr int kMostWaysToRaise = 16;

// The branches that a path passes after some escape, and that may go either way.
class LaterTests {
 public:
  LaterTests(Workbench& bench, Path& path, size_t ordinal,
             const std::function<bool(const Escape&)>& is_wanted) {
    const auto is_later = [&](const Escape& escape) {
      return escape.kind == Escape::Kind::Branch && escape.ordinal > ordinal && is_wanted(escape);
    };
    if (std::ranges::none_of(path.trace.escapes, is_later)) return;
    if (path.trace.raised) remove_mutation(path.trace.model->graph());
    lowered_ = bench.lower(path);
    const Guards guards(path.trace, lowered_);
    std::set<std::pair<size_t, double>> asked;
    for (const Guard& guard : guards.all()) {
      if (!guard.escape || guard.escape->ordinal < ordinal) continue;
      const bool is_repeat =
          guard.value && !asked.emplace(guard.value.id(), guard.expected()).second;
      if (is_later(*guard.escape) && !is_repeat) tests_.push_back(guard);
    }
  }

  const std::vector<Guard>& all() const { return tests_; }

 private:
  Lowered lowered_;
  std::vector<Guard> tests_;
};

Path turned(Workbench& bench, const Probe& probe, const Forced& before, const Escape& test) {
  const Forced forced = with_answer(before, test, 1 - test.number);
  return {bench.trace(probe, forced), probe, forced};
}

// Whether the side raises on purpose however its further tests go, as where they word the error.
bool always_raises(Workbench& bench, Path& side, size_t ordinal, int& traces_left) {
  if (!side.trace.raised || side.trace.stumbled) return false;
  const LaterTests tests(bench, side, ordinal, [](const Escape&) { return true; });
  return std::ranges::all_of(tests.all(), [&](const Guard& test) {
    if (traces_left-- <= 0) return false;
    Path further = turned(bench, side.probe, side.forced, *test.escape);
    return always_raises(bench, further, test.escape->ordinal, traces_left);
  });
}

}  // namespace

Forced answers_up_to(Forced forced, const Escape& escape) {
  forced.erase(forced.upper_bound(escape.ordinal), forced.end());
  return forced;
}

Forced with_answer(const Forced& forced, const Escape& escape, double answer) {
  Forced answers = answers_up_to(forced, escape);
  answers[escape.ordinal] = answer;
  return answers;
}

Path Resolver::other_side_of(const Guard& guard) {
  Path other = turned(bench_, path_.probe, pinned(), *guard.escape);
  for (const Guard& later : guards()) {
    const Escape* twin = later.repeats(guard) && later.is(Escape::Kind::Branch) &&
                                 guard.follows == Guard::Follows::Sizes
                             ? counterpart(path_.trace, *later.escape, other.trace)
                             : nullptr;
    if (twin && twin->number == guard.expected())
      other = turned(bench_, other.probe, other.forced, *twin);
  }
  align(guard, other);
  return other;
}

// `if a and b` does the same on both sides of `a`, for as long as `b` happens to be false.
bool Resolver::hides_a_difference(Path& other, size_t ordinal, int depth) {
  std::set<uint64_t> seen;
  std::map<uint64_t, int64_t> further_visits;
  for (const Escape& escape : other.trace.escapes) ++further_visits[escape.site.instruction];
  for (const Escape& escape : path_.trace.escapes) --further_visits[escape.site.instruction];
  const LaterTests tests(bench_, other, ordinal, [&](const Escape& escape) {
    return further_visits.at(escape.site.instruction) > 0;
  });
  return std::ranges::any_of(tests.all(), [&](const Guard& test) {
    if (!seen.insert(test.escape->site.instruction).second) return false;
    if (depth == kDeepestTest) return true;
    Path further = turned(bench_, other.probe, other.forced, *test.escape);
    if (further.trace.raised) return further.trace.stumbled;
    return !compare_traces(other.trace, further.trace).empty() ||
           hides_a_difference(further, test.escape->ordinal, depth + 1);
  });
}

bool Resolver::does_the_same(const Guard& guard, Path& other) {
  return !bench_.decisive_tests.contains(guard.escape->site.instruction) && !other.trace.raised &&
         compare(other.trace).empty() && !hides_a_difference(other, guard.escape->ordinal);
}

bool Resolver::changes_nothing(const Guard& guard) {
  Path other = other_side_of(guard);
  return does_the_same(guard, other);
}

void Resolver::look_behind(const Guard& guard, const std::set<AxisSizes>& passed) {
  const auto is_decisive = [&](const Guard& each) {
    return (&each == &guard || each.repeats(guard)) && each.escape &&
           bench_.decisive_tests.contains(each.escape->site.instruction);
  };
  if (std::ranges::any_of(guards(), is_decisive)) return split_at(guard, {*passed.rbegin()});
  // An earlier guard's look took in all that follows it.
  const auto is_seen = [&](const AxisSizes& sizes) { return looked_behind_.contains(sizes); };
  if (std::ranges::any_of(passed, is_seen)) return;
  const Probe probe{*looked_behind_.insert(*passed.rbegin()).first};
  std::optional<Trace> trace = bench_.try_trace(probe, pinned());
  if (!trace) return;
  Path other{*std::move(trace), probe, pinned()};
  const Escape* twin = counterpart(path_.trace, *guard.escape, other.trace);
  if (twin && twin->number != guard.expected() && hides_a_difference(other, twin->ordinal))
    split_at(guard, probe, std::move(other.trace));
}

// A side that raises after further tests may not raise when those go the other way. Returns whether
// there were any.
bool Resolver::get_past_raise(const Guard& guard, Path& other) {
  size_t ordinal = guard.escape->ordinal;
  for (int depth = 0;; ++depth) {
    const LaterTests tests(bench_, other, ordinal, [](const Escape&) { return true; });
    if (tests.all().empty()) return depth > 0;
    const Guard& last = tests.all().back();
    if (last.follows != Guard::Follows::Data || depth == kDeepestTest) return true;
    ordinal = last.escape->ordinal;
    other = turned(bench_, other.probe, other.forced, *last.escape);
    if (!other.trace.raised) return true;
  }
}

// `[8, 16].index(n)` raises at each size nearby, and not at those that its further tests name.
// Returns whether the graph is right at one of them.
bool Resolver::probe_named_sizes(const Guard& guard) {
  Path other = other_side_of(guard);
  if (!other.trace.raised) return false;
  const LaterTests tests(bench_, other, guard.escape->ordinal, [](const Escape&) { return true; });
  bool has_passed = false;
  for (const Guard& test : tests.all()) {
    const Ingredients ingredients(test);
    if (test.follows != Guard::Follows::Sizes || ingredients.axes.size() != 1) continue;
    const std::string& axis = *ingredients.axes.begin();
    if (!std::ranges::count(bench_.probes.free_axes(), axis)) continue;
    for (const int64_t size : ingredients.numbers) {
      const AxisSizes sizes = bench_.probes.moving(path_.probe.sizes, axis, size).front();
      if (size > 1 && verdict(guard) == Verdict::Open && guards_->flips(guard, sizes) &&
          is_affordable(sizes))
        has_passed = try_probe({sizes}) == Outcome::Passed || has_passed;
    }
  }
  return has_passed;
}

// `if len(boxes) > 300: scores.topk(300)` cannot be forced on a small example.
std::optional<Path> Resolver::other_side_far_away(const Guard& guard,
                                                  const std::vector<AxisSizes>& distant) {
  constexpr int kMostRuns = 4;
  const Forced forced = answers_up_to(pinned(), *guard.escape);
  int runs = 0;
  for (const AxisSizes& sizes : distant) {
    if (!is_worth_a_run(sizes)) continue;
    if (runs++ == kMostRuns) break;
    Probe probe{sizes};
    std::optional<Trace> trace = bench_.try_trace(probe, forced);
    const Escape* twin = trace ? counterpart(path_.trace, *guard.escape, *trace) : nullptr;
    if (twin && twin->number != guard.expected()) return Path{*std::move(trace), probe, forced};
  }
  return std::nullopt;
}

void Resolver::settle_by_forcing(const Guard& guard, const std::vector<AxisSizes>& distant,
                                 bool has_raised) {
  Path other = other_side_of(guard);
  int traces_left = kMostWaysToRaise;
  const bool is_conditional = other.trace.raised &&
                              !always_raises(bench_, other, guard.escape->ordinal, traces_left) &&
                              get_past_raise(guard, other);
  if (does_the_same(guard, other)) {
    decide(guard, Verdict::Harmless);
  } else if (!other.trace.raised) {
    split(guard, std::move(other));
  } else if (!other.trace.stumbled && (!is_conditional || has_raised)) {
    decide(guard, Verdict::Precondition);
  } else if (std::optional<Path> far = other_side_far_away(guard, distant)) {
    split(guard, *std::move(far));
  } else {
    // An operator's complaint may only mean that the example does not suit the other side.
    decide(guard, has_raised ? Verdict::Precondition : Verdict::Check);
  }
  if (guard.follows == Guard::Follows::Sizes) decide_repeats(guard);
  if (verdict(guard) != Verdict::Precondition) return;
  // A line that only raises does so in every layer.
  for (const Guard& each : guards()) {
    if (each.escape && each.escape->site.instruction == guard.escape->site.instruction &&
        each.expected() == guard.expected() && verdict(each) == Verdict::Open) {
      decide(each, Verdict::Precondition);
    }
  }
}

}  // namespace symport
