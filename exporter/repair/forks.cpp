// Branches that become Ifs. The other side of each is a path with a Resolver of its own. That path
// takes the later branches as this one does and shares their Ifs, so paths add up and do not
// multiply.
#include <algorithm>
#include <ranges>

#include "exporter/repair/graft.h"
#include "exporter/repair/resolver.h"

namespace symport {
namespace {

// Each branch costs the verification of a path. Kept apart, it also repeats the rest of the model.
int most_branches(const Trace& trace, bool joins_sides) {
  constexpr int kMost = 128;
  constexpr int kAlwaysAllowed = 6;
  constexpr int kMostValuesRepeated = 1 << 13;
  const auto copies = static_cast<int>(kMostValuesRepeated / trace.model->value_count());
  return joins_sides ? kMost : std::clamp(copies, kAlwaysAllowed, kMost);
}

bool computes_a_tensor_between(const Node* first, const Node* last) {
  for (const Node* node = first; node && node != last; node = node->next()) {
    const auto is_tensor = [](Value x) { return x.type().has_shape && x.rank() > 0; };
    if (std::ranges::any_of(node->outputs(), is_tensor)) return true;
  }
  return false;
}

// Comparing two shapes tests one size after another, which is one visit to that instruction.
bool is_same_visit(const Escape& earlier, const Escape& later) {
  return earlier.site == later.site && !computes_a_tensor_between(earlier.node, later.node);
}

// How often the call of the function that holds an escape came to it.
struct Visits {
  int64_t count = 0;
  int64_t tests = 0;

  Visits(const Trace& trace, const Escape& escape) {
    const Escape* previous = nullptr;
    for (const Escape& each : trace.escapes) {
      // A later layer's call may get the frame of an earlier one's.
      if (each.site != escape.site || each.node->origin->module != escape.node->origin->module)
        continue;
      count += !previous || !is_same_visit(*previous, each);
      ++tests;
      previous = &each;
    }
  }
};

// `is_nested`: within the other side of a test at the same instruction.
bool is_loop(const Visits& ours, const Visits& theirs, bool is_nested) {
  constexpr int kMostAxes = 8;
  constexpr int kDeepestIf = 30;
  // A branch that comes again in each layer is met as often whichever way it goes.
  if (ours.count != theirs.count) return std::max(ours.count, theirs.count) > 1;
  // `while n < size: n *= 2` computes no tensor, and each other side has one test more.
  if (is_nested && theirs.tests > std::max<int64_t>(ours.tests, kMostAxes)) return true;
  return ours.count == 1 && ours.tests != theirs.tests &&
         std::max(ours.tests, theirs.tests) > kDeepestIf;
}

bool is_same_test(const Escape& a, const Escape& b) {
  return a.kind == b.kind && a.site.instruction == b.site.instruction &&
         a.node->origin->module == b.node->origin->module;
}

// An escape after a branch, and what tells it from others at its instruction.
struct Stop {
  const Escape* escape;
  int round;  // how often the branch has come again
  int step;   // within one visit
};

std::vector<Stop> stops_after(const Trace& trace, const Escape& branch) {
  std::vector<Stop> stops{{&branch, 0, 0}};
  for (const Escape& escape : trace.escapes) {
    if (escape.ordinal <= branch.ordinal) continue;
    const Stop last = stops.back();
    stops.push_back(is_same_visit(*last.escape, escape)
                        ? Stop{&escape, last.round, last.step + 1}
                        : Stop{&escape, last.round + is_same_test(escape, branch), 0});
  }
  std::erase_if(stops,
                [&](const Stop& x) { return x.round == 0 && is_same_test(*x.escape, branch); });
  return stops;
}

// Of the wanted tests that both traces come to, the nearest to the branch in the two together.
std::pair<const Escape*, const Escape*> first_meeting(
    const Trace& trace, const Escape& branch, const Trace& other, const Escape& twin,
    const std::function<bool(const Escape&)>& is_wanted) {
  const Escape* ours = nullptr;
  const Escape* theirs = nullptr;
  const std::vector<Stop> others = stops_after(other, twin);
  for (const Stop& stop : stops_after(trace, branch)) {
    if (!is_wanted(*stop.escape)) continue;
    const auto same = std::ranges::find_if(others, [&](const Stop& x) {
      return x.round == stop.round && x.step == stop.step && is_same_test(*x.escape, *stop.escape);
    });
    if (same == others.end()) continue;
    if (!ours || stop.escape->ordinal + same->escape->ordinal < ours->ordinal + theirs->ordinal)
      std::tie(ours, theirs) = std::pair(stop.escape, same->escape);
  }
  return {ours, theirs};
}

const Escape* escape_at(const Trace& trace, size_t ordinal) {
  const auto found = std::ranges::find(trace.escapes, ordinal, &Escape::ordinal);
  return found == trace.escapes.end() ? nullptr : &*found;
}

bool becomes_an_if(const Node& node) { return node.attributes.has(kFork); }

}  // namespace

void Resolver::split(const Guard& guard, Path other) {
  if (is_before_fork(guard)) {
    if (bench_.decisive_tests.insert(guard.escape->site.instruction).second) throw TraceAgain{};
    return decide(guard, Verdict::Check);
  }
  const Escape* twin = counterpart(path_.trace, *guard.escape, other.trace);
  const bool is_nested = fork_ && is_same_test(*fork_, *guard.escape);
  if (twin && is_loop({path_.trace, *guard.escape}, {other.trace, *twin}, is_nested))
    refuse_loop(*guard.node, guard.follows == Guard::Follows::Data ? "the data" : guard.text);
  const bool is_at_top = &guard.node->graph() == &path_.trace.model->graph();
  const bool has_room = exploration_.branches < most_branches(path_.trace, bench_.joins_sides);
  if (!twin || !has_room || !is_at_top || !can_graft(path_.trace, other.trace)) {
    if (const std::string function = path_.trace.function_of(*guard.node);
        !function.empty() && bench_.options.allow_custom_nodes) {
      throw BodyIsNotEnough{function};
    }
    return decide(guard, Verdict::Check);
  }
  ++exploration_.branches;
  decide(guard, Verdict::Split);
  decide_repeats(guard);
  other_sides_.insert_or_assign(guard.node, std::move(other));
}

// `trace` is the probe's with all of this path's pins, if there is one already.
void Resolver::split_at(const Guard& guard, const Probe& probe, std::optional<Trace> trace) {
  const Forced forced = answers_up_to(pinned(), *guard.escape);
  if (!trace || forced != pinned()) trace = bench_.try_trace(probe, forced);
  if (!trace) return decide(guard, Verdict::Check);
  split(guard, {*std::move(trace), probe, forced});
}

// Later tests of the same condition are decided by this one.
void Resolver::decide_repeats(const Guard& guard,
                              const std::function<bool(const Guard&)>& is_left) {
  for (const Guard& later : guards()) {
    if (later.repeats(guard) && !(is_left && is_left(later)))
      decide(later, bounds_path(guard) ? Verdict::Given : verdict(guard));
  }
}

bool Resolver::is_before_fork(const Guard& guard) const {
  return fork_ && guard.escape && guard.escape->ordinal <= fork_->ordinal;
}

// The later branches that bound this path and that the other side comes to as well.
std::vector<Resolver::Shared> Resolver::shared_branches(const Guard& branch,
                                                        const Path& other) const {
  const Guard* last_test = &branch;
  std::set<const Escape*> later;
  for (const Guard& guard : guards()) {
    if (&guard <= &branch || !guard.is(Escape::Kind::Branch)) continue;
    if (guard.repeats(branch)) last_test = &guard;
    const bool is_joined = verdict(guard) > Verdict::Given || becomes_an_if(*guard.node);
    if (is_before_fork(guard) ? bounds_path(guard) : is_joined && bench_.joins_sides)
      later.insert(guard.escape);
  }
  if (later.empty()) return {};
  if (!counterpart(path_.trace, *last_test->escape, other.trace)) last_test = &branch;
  const Escape* twin = counterpart(path_.trace, *last_test->escape, other.trace);
  if (!twin) return {};
  const auto [ours, theirs] = first_meeting(path_.trace, *last_test->escape, other.trace, *twin,
                                            [&](const Escape& x) { return later.contains(&x); });
  std::vector<Shared> shared;
  for (const Guard& guard : guards()) {
    if (!ours || !guard.is(Escape::Kind::Branch) || guard.escape < ours) continue;
    const auto decides_it = [&](const Shared& earlier) { return guard.repeats(*earlier.guard); };
    if (later.contains(guard.escape) || std::ranges::any_of(shared, decides_it))
      shared.push_back({&guard, guard.escape->ordinal - ours->ordinal + theirs->ordinal});
  }
  return shared;
}

bool Resolver::Shared::is_taken_by(const Path& other) const {
  const Escape* twin = escape_at(other.trace, ordinal);
  return twin && is_same_test(*twin, *guard->escape) && twin->number == guard->expected();
}

// Makes the other side take the shared branches as this path does. Returns whether it then does.
bool Resolver::align(const Guard& branch, Path& other) {
  const std::vector<Shared> shared = shared_branches(branch, other);
  const auto takes_all = [&](const Path& path) {
    return std::ranges::all_of(shared, [&](const Shared& each) { return each.is_taken_by(path); });
  };
  if (takes_all(other)) return true;
  Path aligned{{}, other.probe, other.forced};
  for (const Shared& each : shared) {
    if (each.guard->follows == Guard::Follows::Data ||
        path_.forced.contains(each.guard->escape->ordinal))
      aligned.forced[each.ordinal] = each.guard->expected();
  }
  if (aligned.forced == other.forced) return false;
  aligned.trace = bench_.trace(aligned.probe, aligned.forced);
  if (aligned.trace.raised || !takes_all(aligned)) return false;
  other = std::move(aligned);
  return true;
}

// An If lasts at least until its condition is last tested.
bool Resolver::may_join_before(const Guard& guard, const Guard& branch) const {
  if (!bench_.joins_sides || !bounds_path(guard)) return false;
  const auto is_repeat = [&](const Guard& later) { return later.repeats(guard); };
  const auto is_fork_of_it = [&](const Guard& first) {
    return (&first == &guard || guard.repeats(first)) && becomes_an_if(*first.node);
  };
  return joined_.contains(guard.node) ||
         (std::ranges::any_of(guards(), is_fork_of_it) &&
          std::none_of(&branch, guards().data() + guards().size(), is_repeat));
}

// Returns the other side's escape at the branch.
const Node& Resolver::resolve_other_side(const Guard& branch, Path& other) {
  const Location& place = branch.node->origin->location;
  exploration_.side_probes.push_back(other.probe);
  if (!align(branch, other)) {
    // Its sizes turn later branches as well, so this one alone is turned at ours.
    other = other_side_of(branch);
    if (other.trace.raised || !align(branch, other) || !can_graft(path_.trace, other.trace))
      throw KeepSidesApart{place};
  }
  const Escape* fork = counterpart(path_.trace, *branch.escape, other.trace);
  if (!fork) throw KeepSidesApart{place};
  Resolver inner(bench_, exploration_, other);
  inner.fork_ = fork;
  for (const Guard& guard : guards()) {
    const Escape* twin =
        guard.escape ? counterpart(path_.trace, *guard.escape, other.trace) : nullptr;
    // A branch that changes nothing on this side may do so on the other.
    const bool is_reopened = guard.is(Escape::Kind::Branch) && verdict(guard) == Verdict::Harmless;
    if (twin && verdict(guard) > Verdict::Open && !is_reopened)
      inner.verdicts_[{twin->node, ""}] = bounds_path(guard) ? Verdict::Given : verdict(guard);
    if (&guard == &branch) break;
    if (twin && may_join_before(guard, branch)) inner.joined_.insert(twin->node);
  }
  for (const Shared& shared : shared_branches(branch, other)) {
    if (!shared.is_taken_by(other)) throw KeepSidesApart{place};
    const Guard* guard = shared.guard;
    Node& twin = *escape_at(other.trace, shared.ordinal)->node;
    inner.verdicts_[{&twin, ""}] =
        verdict(*guard) == Verdict::Check ? Verdict::Check : Verdict::Given;
    twin.attributes.set({kDecisive, true});
    if (becomes_an_if(*guard->node)) twin.attributes.set({kFork, true});
    exploration_.shares_branches = true;
  }
  std::move(inner).run();
  return *fork->node;
}

void Resolver::make_ifs() {
  std::vector<const Guard*> branches;
  for (const Guard& guard : guards()) {
    if (verdict(guard) != Verdict::Split) continue;
    branches.push_back(&guard);
    guard.node->attributes.set({kFork, true});
  }
  if (branches.empty() && !fork_) return;
  if (!guards_) guarded_ = bench_.lower(path_);
  mark_caveats(guarded_);
  if (branches.empty()) return;

  // From the last to the first, since no If may end within a later one.
  std::vector<Fork> forks;
  std::unordered_set<const Node*> within;
  for (const Guard* guard : branches | std::views::reverse) {
    Path& other = other_sides_.at(guard->node);
    const Node& twin = resolve_other_side(*guard, other);
    const Lowered theirs = bench_.lower(other);
    Join join = find_join({path_.trace, *guard->node, guarded_}, {other.trace, twin, theirs},
                          within, bench_.joins_sides);
    for (const Node* node = twin.next(); node && node != join.other_tail; node = node->next()) {
      if (find_node(*node, becomes_an_if)) throw KeepSidesApart{guard->node->origin->location};
    }
    for (const Node* node = guard->node->next(); node && node != join.tail; node = node->next())
      within.insert(node);
    forks.insert(forks.begin(), {guard->escape, &other, std::move(join)});
  }
  graft(path_.trace, forks);
  for (const Guard* guard : branches) {
    add_line(bench_.report.repairs, fmt::format("both sides of the branch at {} are in an If",
                                                to_string(guard->node->origin->location)));
  }
  compiled_.reset();
}

}  // namespace symport
