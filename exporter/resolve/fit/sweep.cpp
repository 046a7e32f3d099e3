#include "exporter/resolve/fit/sweep.h"

#include <algorithm>

#include "exporter/resolve/fit/constants.h"
#include "exporter/resolve/fit/reshapes.h"
#include "exporter/resolve/witness.h"
#include "exporter/verify/graph_sizes.h"

namespace symport {
namespace {

constexpr size_t kSamplesWanted = 6;
constexpr int64_t kMostSwept = 1024;
// For all sweeps of a path: elements that are computed, and values that are recorded.
constexpr double kMostElements = 1 << 30;
constexpr double kMostValues = 1 << 19;

// Counted in the run itself, since the number that is to be fitted may set a tensor's size.
double elements_in(const Trace& trace) {
  double count = 0;
  walk(trace.model->graph(), [&](const Node& node) {
    for (const Value output : node.outputs())
      count += static_cast<double>(product(output.type().shape).constant().value_or(0));
  });
  return count;
}

class Runs {
 public:
  Runs(Workbench& bench, GuardedPath& path)
      : bench_(bench), path_(path), route_(path.path.route()) {}

  // At sizes that leave the path, or that the model rejects, there is nothing to explain.
  void add(Probe probe, bool may_differ = false) {
    const auto leaves = [&](const Guard& x) {
      return x.is_branch() && path_.flips(x, probe.sizes);
    };
    if (fit.obstacle || !bench_.probes.is_allowed(probe.sizes) ||
        std::ranges::any_of(path_.guards, leaves))
      return;
    std::optional<Trace> trace = bench_.try_trace(probe, route_);
    if (!trace && probe.seed != 0) trace = bench_.try_trace({probe.sizes}, route_);
    if (!trace) return;
    if (has_short_reshapes_) shorten_reshapes(trace->model->graph());
    const Node* other_operator = compare_runs(path_.path.trace, *trace).structure;
    if (other_operator && may_differ) return;
    if (other_operator && !has_short_reshapes_) other_operator = compare_without_reshapes(*trace);
    fit.obstacle = other_operator;
    fit.has_other_operators = fit.obstacle != nullptr;
    trace->tensors.reset();
    traces.push_back(*std::move(trace));
  }

  // Far sizes tell apart formulas that agree nearby.
  void sample() {
    const ProbeMaker& probes = bench_.probes;
    const AxisSizes& base = path_.path.probe.sizes;
    std::vector<AxisSizes> candidates(probes.free_axes().empty() ? 4 : 1, base);
    for (int round = 0; round < 4 && !probes.free_axes().empty(); ++round)
      candidates.push_back(probes.moving_all(base, round));
    for (const int64_t step : {-1, 13, 2, 6, -2, 4, 8, 16}) {
      for (const std::string& axis : probes.free_axes()) {
        const int64_t size = step == 13 ? base.at(axis) * 4 + step : base.at(axis) + step;
        if (size > 1)
          std::ranges::copy(probes.moving(base, axis, size), std::back_inserter(candidates));
      }
    }
    int seed = 0;
    for (const AxisSizes& sizes : candidates) {
      if (traces.size() >= kSamplesWanted + 2 * probes.free_axes().size()) break;
      if (is_affordable(bench_, path_, sizes)) add({sizes, Probe::Values::Scaled, ++seed});
    }
    for (const AxisSizes& sizes : past_breakpoints(*path_.lowered.model, probes, base)) {
      if (is_affordable(bench_, path_, sizes, true)) add({sizes}, true);
    }
    // Autograd takes other steps for an axis of size 1, to the same effect. Verification tries it.
    for (const std::string& axis : probes.free_axes())
      add({probes.moving(base, axis, 1).front()}, true);
  }

  // Outwards from the path's own size, on this share of the budget.
  void sweep(const std::string& axis, double share) {
    const AxisSizes& base = path_.path.probe.sizes;
    const auto rule = bench_.options.axis_rules.find(axis);
    const AxisRule range = rule == bench_.options.axis_rules.end() ? AxisRule() : rule->second;
    const int64_t end =
        range.most < INT64_MAX ? range.most : std::max(kMostSwept, 2 * base.at(axis));
    auto& [least, most] = fit.swept[axis] = {base.at(axis), base.at(axis)};
    double elements = kMostElements * share;
    double values = kMostValues * share;
    while (!fit.obstacle && elements > 0 && values > 0) {
      const bool may_shrink = least > std::max<int64_t>(range.least, 1);
      if (!may_shrink && most >= end) return;
      const bool shrinks =
          may_shrink && (most >= end || most - base.at(axis) > base.at(axis) - least);
      const std::vector<AxisSizes> ways =
          bench_.probes.moving(base, axis, shrinks ? --least : ++most);
      const size_t before = traces.size();
      for (size_t i = 0; i < ways.size() && traces.size() == before; ++i) add({ways[i]});
      elements -= std::max(path_.cost_at(ways.front()),
                           traces.size() > before ? elements_in(traces.back()) : 0);
      values -= static_cast<double>(path_.path.trace.model->value_count());
    }
  }

  Fit fit;
  std::vector<Trace> traces;

 private:
  // It would hide a reshape that does nothing at the path's own sizes, so it is the second try.
  const Node* compare_without_reshapes(Trace& latest) {
    has_short_reshapes_ = true;
    shorten_reshapes(path_.path.trace.model->graph());
    const auto differs = [&](Trace& other) {
      shorten_reshapes(other.model->graph());
      return compare_runs(path_.path.trace, other).structure;
    };
    for (Trace& earlier : traces) {
      if (const Node* other_operator = differs(earlier)) return other_operator;
    }
    return differs(latest);
  }

  Workbench& bench_;
  GuardedPath& path_;
  const Forced route_;
  bool has_short_reshapes_ = false;
};

}  // namespace

Fit fit_constants(Workbench& bench, GuardedPath& path, const std::set<std::string>& to_sweep) {
  Runs runs(bench, path);
  runs.sample();
  for (const std::string& axis : to_sweep)
    runs.sweep(axis, 1.0 / static_cast<double>(to_sweep.size()));
  if (!runs.fit.obstacle && !bench.needs_other_plan())
    runs.fit.obstacle = repair_constants(path.path.trace, runs.traces, bench.report.repairs);
  return runs.fit;
}

}  // namespace symport
