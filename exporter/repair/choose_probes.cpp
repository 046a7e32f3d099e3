// Which inputs a path is tried on.
#include <algorithm>

#include "exporter/repair/resolver.h"

namespace symport {
namespace {

constexpr int64_t kLargestCandidate = 1 << 20;
// A branch's two sides may agree at the boundary and nowhere else, so one probe is not enough.
constexpr int kFlipsWanted = 2;
constexpr int kMostAttempts = 5;
constexpr size_t kObservationsWanted = 6;

// The nearest first, and 0 last.
Ints candidate_sizes(int64_t size) {
  std::set<int64_t> sizes{size * 2, size / 2, size * 3};
  for (int64_t step = 1; step <= 16; ++step) sizes.insert({size + step, size - step, step});
  for (int64_t power = 32; power <= kLargestCandidate; power *= 2)
    sizes.insert({power, power + 1, power * 3 / 2});
  Ints sorted(sizes.upper_bound(0), sizes.end());
  std::ranges::stable_sort(sorted, {}, [&](int64_t other) { return std::abs(other - size); });
  sorted.push_back(0);
  std::erase(sorted, size);
  return sorted;
}

// A tensor that is no weight, and that no operator made.
bool has_foreign_constant(const Trace& trace) {
  const auto is_foreign = [](Value x) {
    return x && x.constant() && x.name().empty() && x.rank() > 0;
  };
  const auto reads_one = [&](const Node& node) {
    return std::ranges::any_of(node.inputs(), is_foreign);
  };
  return std::ranges::any_of(trace.model->graph().outputs(), is_foreign) ||
         find_node(trace.model->graph(), reads_one);
}

// A kernel of the user's may crash on one. So do some that PyTorch keeps private, and embedding_bag
// where it has indices and no bag.
bool survives_empty_tensors(const Trace& trace) {
  const auto is_fragile = [](const Node& node) {
    return (node.op().starts_with("aten::_") && !node.op().ends_with("__")) ||
           node.is("aten::embedding_bag");
  };
  return !trace.has_functions && !find_node(trace.model->graph(), is_fragile);
}

}  // namespace

void Resolver::probe_everything() {
  try_probe(path_.probe);
  for (const Probe& probe : bench_.probes.given()) try_probe(probe);
  probe_other_sizes();
  for (const Guard& guard : guards()) {
    if (guard.follows == Guard::Follows::Sizes && verdict(guard) == Verdict::Open)
      probe_guard(guard);
  }
  confirm_conditions();
  if (!survives_empty_tensors(path_.trace)) return;
  for (const std::string& axis : bench_.probes.free_axes()) probe_empty(axis);
}

// A number that is fixed in a branch's condition changes no result on this side of the branch.
void Resolver::confirm_conditions() {
  const auto is_decisive = [&](const Guard& guard) {
    return guard.node->attributes.has(kDecisive);
  };
  const auto is_number = [&](const Guard& guard) {
    return guard.is(Escape::Kind::Number) && !repaired_.contains(guard.escape);
  };
  if (std::ranges::none_of(guards(), is_decisive) || std::ranges::none_of(guards(), is_number))
    return;
  repair_if_different(observe(Probe::Values::Scaled));
}

bool Resolver::probe_until_passed(const std::vector<AxisSizes>& candidates) {
  return std::ranges::any_of(
      candidates, [&](const AxisSizes& sizes) { return try_probe({sizes}) == Outcome::Passed; });
}

void Resolver::probe_other_sizes() {
  const ProbeMaker& probes = bench_.probes;
  const AxisSizes& base = path_.probe.sizes;
  const bool all_moved =
      probe_until_passed({probes.moving_all(base, 0), probes.moving_all(base, 1)});
  bool any_moved = all_moved;
  for (const std::string& axis : probes.free_axes()) {
    const int64_t size = base.at(axis);
    for (const int64_t other :
         all_moved ? Ints{} : Ints{size + 1, size + 2, size * 2, size - 1, size / 2}) {
      if (other <= 1 || !probe_until_passed(probes.moving(base, axis, other))) continue;
      any_moved = true;
      break;
    }
    if (size != 1) probe_until_passed(probes.moving(base, axis, 1));
  }
  if (!any_moved) try_probe({base});
  // Scaling alone would miss a kernel that reads signs or order through a pointer. It also leaves
  // integers alone, so that what was computed from them unseen would pass for a constant.
  const bool is_static = !any_moved || probes.free_axes().empty();
  if (!path_.trace.enclosing.empty() || (is_static && has_foreign_constant(path_.trace)))
    try_probe({base, Probe::Values::Stirred, 1});
}

// Few models are meant for an empty input, so a fault that shows only there limits the file.
void Resolver::probe_empty(const std::string& axis) {
  if (path_.probe.sizes.at(axis) == 0) return;
  const std::vector<AxisSizes> ways = bench_.probes.moving(path_.probe.sizes, axis, 0);
  try {
    probe_until_passed(ways);
  } catch (const ExportError&) {
    const auto raises = [&](const AxisSizes& sizes) {
      return run_graph(*compiled_, {sizes}, {}, Strictness::Gross).raised;
    };
    std::erase_if(exploration_.accepted,
                  [&](const Probe& probe) { return probe.sizes.at(axis) == 0; });
    if (std::ranges::all_of(ways, raises)) {
      add_line(bench_.report.notes,
               fmt::format("the file raises at {}=0, which PyTorch takes", axis));
    } else {
      nonempty_axes_.insert(axis);
    }
  }
}

std::vector<AxisSizes> Resolver::sizes_that_flip(const Guard& guard, bool ignores_joined) {
  const auto stays_on_path = [&](const AxisSizes& sizes) {
    return std::none_of(guards().data(), &guard, [&](const Guard& earlier) {
      return verdict(earlier) >= Verdict::Precondition &&
             !(ignores_joined && joined_.contains(earlier.node)) && guards_->flips(earlier, sizes);
    });
  };
  const AxisSizes& base = path_.probe.sizes;
  std::vector<std::vector<AxisSizes>> by_axis;
  for (const std::string& axis : bench_.probes.free_axes()) {
    std::vector<AxisSizes>& found = by_axis.emplace_back();
    for (const int64_t size : candidate_sizes(base.at(axis))) {
      for (const AxisSizes& sizes : bench_.probes.moving(base, axis, size)) {
        if (guards_->flips(guard, sizes) && stays_on_path(sizes)) found.push_back(sizes);
      }
      if (std::ssize(found) >= kMostAttempts) break;
    }
  }
  std::vector<AxisSizes> mixed;
  for (size_t rank = 0; rank < kMostAttempts; ++rank) {
    for (const std::vector<AxisSizes>& found : by_axis) {
      if (rank < found.size() && !std::ranges::count(mixed, found[rank]))
        mixed.push_back(found[rank]);
    }
  }
  return mixed;
}

void Resolver::probe_guard(const Guard& guard) {
  std::set<AxisSizes> passed;
  for (const auto& [probe, outcome] : outcomes_) {
    if (outcome == Outcome::Passed && guards_->flips(guard, probe.first))
      passed.insert(probe.first);
  }
  int raised = 0;
  int attempts = 0;
  bool is_out_of_reach = false;
  for (const AxisSizes& sizes :
       std::ssize(passed) < kFlipsWanted ? sizes_that_flip(guard) : std::vector<AxisSizes>{}) {
    if (std::ssize(passed) >= kFlipsWanted || attempts == kMostAttempts) break;
    if (!bench_.probes.is_affordable(sizes)) {
      is_out_of_reach = true;
      continue;
    }
    const Outcome outcome = try_probe({sizes});
    if (verdict(guard) != Verdict::Open) break;
    if (outcome == Outcome::Passed) passed.insert(sizes);
    raised += outcome == Outcome::Raised;
    is_out_of_reach = is_out_of_reach || outcome == Outcome::Elsewhere;
    ++attempts;
  }
  if (attempts == 0 && passed.empty() && !joined_.empty() && !is_before_fork(guard))
    is_out_of_reach = is_out_of_reach || !sizes_that_flip(guard, true).empty();
  if (verdict(guard) == Verdict::Open) {
    if (!passed.empty() || (raised == 0 && !is_out_of_reach)) {
      decide(guard, Verdict::Harmless);
      if (!passed.empty() && guard.is(Escape::Kind::Number)) look_for_threshold(guard);
      if (!passed.empty() && guard.is(Escape::Kind::Branch)) look_behind(guard, passed);
    } else if (raised > 0) {
      // The sizes that flip a branch may be refused by another line, as too small for a window.
      const bool is_harmless = guard.is(Escape::Kind::Branch) && changes_nothing(guard);
      decide(guard, is_harmless ? Verdict::Harmless : Verdict::Precondition);
    } else if (guard.is(Escape::Kind::Branch)) {
      settle_by_forcing(guard);
    } else {
      decide(guard, repaired_.contains(guard.escape) ? Verdict::Harmless : Verdict::Check);
    }
  }
  if (passed.empty() && raised == 0) return;
  // The probes that decided this guard flipped every other test of the same condition too.
  decide_repeats(guard, [&](const Guard& later) {
    return verdict(later) != Verdict::Open || later.is(Escape::Kind::Number);
  });
}

// Runs of this path with the same structure, at as many different sizes and values as can be had.
std::vector<Trace> Resolver::observe(Probe::Values values) {
  const ProbeMaker& probes = bench_.probes;
  const AxisSizes& base = path_.probe.sizes;
  std::vector<AxisSizes> candidates{base};
  for (int round = 0; round < 4; ++round) candidates.push_back(probes.moving_all(base, round));
  // Far sizes tell apart formulas that agree nearby.
  for (const int64_t step : {-1, 13, 2, 6, -2, 4, 8, 16}) {
    for (const std::string& axis : probes.free_axes()) {
      const int64_t size = step == 13 ? base.at(axis) * 4 + step : base.at(axis) + step;
      if (size < 1) continue;
      for (const AxisSizes& sizes : probes.moving(base, axis, size)) candidates.push_back(sizes);
    }
  }
  if (probes.free_axes().empty()) candidates.assign(4, base);

  std::vector<Trace> traces;
  int seed = 0;
  for (const AxisSizes& sizes : candidates) {
    if (traces.size() >= kObservationsWanted + 2 * probes.free_axes().size()) break;
    if (!probes.is_affordable(sizes) || leaves_path(sizes)) continue;
    Probe probe{sizes, values, ++seed};
    std::optional<Trace> trace = bench_.try_trace(probe, pinned());
    if (!trace) trace = bench_.try_trace(probe = {sizes}, pinned());
    if (!trace) continue;
    const Difference difference = compare(*trace);
    if (!difference.empty() && explain_by_branch(probe, *trace)) continue;
    if (difference.structure) refuse_structure(probe, *trace, difference);
    traces.push_back(*std::move(trace));
  }
  return traces;
}

}  // namespace symport
