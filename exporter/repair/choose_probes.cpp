// Which inputs a path is tried on.
#include <algorithm>

#include "exporter/repair/resolver.h"

namespace symport {
namespace {

constexpr size_t kObservationsWanted = 6;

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

bool Resolver::is_affordable(const AxisSizes& sizes) const {
  return bench_.probes.is_affordable(sizes, path_.probe.sizes);
}

bool Resolver::is_worth_a_run(const AxisSizes& sizes) const {
  constexpr double kElements = 1 << 26;
  return bench_.probes.is_allowed(sizes) &&
         guards_->cost_at(sizes) <=
             std::max(kElements, 8 * guards_->cost_at(bench_.probes.example_sizes()));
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
    if (!is_affordable(sizes) || leaves_path(sizes)) continue;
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
