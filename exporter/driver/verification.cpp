#include "exporter/driver/verification.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "exporter/driver/loop_checks.h"
#include "exporter/driver/mismatch.h"
#include "exporter/verify/graph_sizes.h"
#include "ir/builder.h"

namespace symport {
namespace {

// With more axes than this, they go to 1 and to 0 in as many groups.
constexpr size_t kMostGroups = 8;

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

class Verifier {
 public:
  Verifier(Workbench& bench, Path& path, const Resolution& resolution, const Compiled& compiled)
      : bench_(bench),
        probes_(bench.probes),
        path_(path),
        resolution_(resolution),
        compiled_(compiled),
        examiner_(bench, path, compiled, resolution.has_ifs) {
    for (const Condition& condition : resolution.required) required_.add(condition);
    const Strings& axes = probes_.free_axes();
    groups_.resize(std::min(axes.size(), kMostGroups));
    for (size_t i = 0; i < axes.size(); ++i) groups_[i % kMostGroups].push_back(axes[i]);
  }

  Verification run() && {
    passes(path_.probe);
    passes(probes_.example());
    for (const Probe& probe : probes_.given()) passes(probe);
    try_other_sizes();
    if (path_.trace.writes_after_reshape) try_breakpoints();
    try_sides();
    if (path_.trace.has_rolled_loops) try_step_counts();
    if (survives_empty_tensors(path_.trace))
      std::ranges::for_each(groups_, [this](auto& x) { try_empty(x); });
    for (const auto& [axis, size] : probes_.example_sizes()) {
      const auto varies = [&](const Probe& probe) {
        return probe.sizes.at(axis) != 0 && probe.sizes.at(axis) != size;
      };
      if (std::ranges::none_of(answered_, varies)) bench_.report.unverified_axes.push_back(axis);
    }
    result_.draws = examiner_.draws();
    result_.doubt = examiner_.doubt();
    return std::move(result_);
  }

 private:
  // False where the model or a check of the file rejects the inputs.
  bool passes(const Probe& probe, const Strings& emptied = {}) {
    const auto [known, is_new] = outcomes_.try_emplace(probe, false);
    if (!is_new || !probes_.is_allowed(probe.sizes) || bench_.needs_other_plan())
      return known->second;
    if (probe != path_.probe && probe != probes_.example() && breaks_a_check(probe.sizes))
      return false;
    AtenTensors wanted;
    try {
      wanted = bench_.run_eager(probe);
    } catch (const ProgramError&) {
      if (probe.values == Probe::Values::Same && !probe.planted) throw;
      return false;
    }
    const bool is_deferred = emptied.empty() && may_defer(probe);
    const std::optional<Agreement> found =
        is_deferred ? Agreement{NAN, false} : examiner_.examine(probe, wanted);
    if (!found) return false;
    answered_.push_back(probe);
    result_.is_telling = result_.is_telling || found->is_telling;
    bench_.report.verified.push_back({probes_.describe(probe), found->error});
    AtenTensors inputs = probes_.inputs(probe);
    inputs.insert(inputs.end(), compiled_.initial_state.begin(), compiled_.initial_state.end());
    result_.trials.push_back({probes_.describe(probe), as_stored(std::move(inputs)),
                              found->is_direct ? as_stored(wanted) : AtenTensors(), emptied,
                              is_deferred});
    return known->second = true;
  }

  // Where the runtime is most likely to agree at once. If it does not, the export is made again.
  bool may_defer(const Probe& probe) const {
    constexpr double kLeastElements = 1 << 20;
    const auto is_special = [](const Node& node) { return !node.is_standard() || is_random(node); };
    return bench_.options.defers_to_runtime &&
           elements_at(*compiled_.model, probe.sizes) >= kLeastElements &&
           !find_node(compiled_.model->graph(), is_special);
  }

  bool breaks_a_check(const AxisSizes& sizes) const {
    const Sizes symbols = by_symbol(sizes, compiled_.model->dims);
    return std::ranges::any_of(resolution_.required, [&](const Condition& condition) {
      const std::optional<int64_t> value = condition.dim.evaluate(symbols);
      return value && !condition.holds_for(*value);
    });
  }

  bool any_passes(const std::vector<AxisSizes>& candidates) {
    return std::ranges::any_of(candidates, [&](const AxisSizes& sizes) { return passes({sizes}); });
  }

  // The next larger size that the file's checks allow.
  int64_t next_size(const std::string& axis, int64_t size) const {
    const Dim symbol = compiled_.model->dims.named(axis);
    const auto larger =
        required_.sizes_where({symbol - size - 1, Condition::Relation::NonNegative});
    return larger ? larger->at_least(0).value_or(size + 1) : size + 1;
  }

  std::vector<AxisSizes> with_size(const Strings& axes, int64_t size) const {
    if (axes.size() == 1) return probes_.moving(path_.probe.sizes, axes.front(), size);
    AxisSizes sizes = path_.probe.sizes;
    for (const std::string& axis : axes) sizes = probes_.moving(sizes, axis, size).front();
    return {sizes};
  }

  void try_other_sizes() {
    const AxisSizes& base = path_.probe.sizes;
    const bool all_moved = any_passes({probes_.moving_all(base, 0), probes_.moving_all(base, 1)});
    bool any_moved = all_moved;
    for (const std::string& axis : all_moved ? Strings() : probes_.free_axes()) {
      const int64_t size = base.at(axis);
      for (const int64_t other : {next_size(axis, size), size + 2, size * 2, size - 1, size / 2}) {
        const std::vector<AxisSizes> ways = probes_.moving(base, axis, other);
        if (other <= 1 || !probes_.is_affordable(ways.front(), base) || !any_passes(ways)) continue;
        any_moved = true;
        break;
      }
    }
    for (const Strings& axes : groups_) {
      if (axes.size() > 1 || base.at(axes.front()) != 1) any_passes(with_size(axes, 1));
    }
    if (!any_moved) passes({base});
    // Scaling leaves integers alone, so that what was computed from them unseen would pass for a
    // constant. A symbolic of the user's may be right only for one order of the elements.
    const bool is_static = !any_moved || probes_.free_axes().empty();
    if (!path_.trace.enclosing.empty() || (is_static && has_foreign_constant(path_.trace)))
      passes({base, Probe::Values::Perturbed, 1});
  }

  // A slice that starts to cut makes a copy of what was a view.
  void try_affordable(const std::vector<AxisSizes>& candidates) {
    constexpr double kElements = 1 << 24;
    for (const AxisSizes& sizes : candidates) {
      if (probes_.is_affordable(sizes, path_.probe.sizes) ||
          elements_at(*compiled_.model, sizes) <= kElements)
        passes({sizes});
    }
  }

  void try_breakpoints() {
    try_affordable(past_breakpoints(*compiled_.model, probes_, path_.probe.sizes));
  }

  void try_step_counts() {
    const AxisSizes& base = path_.probe.sizes;
    try_affordable(sizes_for_counts(*compiled_.model, probes_, base));
    const auto follows_data = [](const Node& node) {
      const Value count = node.is("Loop") ? node.input(0) : Value();
      return count && count.as_dims() &&
             count.as_dims()->front().any_symbol([](const Symbol& x) { return x.may_be_negative; });
    };
    // A kernel of the user's may trust its indices.
    if (!path_.trace.has_functions && find_node(compiled_.model->graph(), follows_data)) {
      for (const int64_t steps : kStepCounts)
        passes({base, Probe::Values::Same, 0, {}, static_cast<double>(steps)});
    }
    if (!bench_.needs_other_plan()) examine_early_exits(bench_, path_);
  }

  void try_sides() {
    // The same code in each of many layers has the same translation.
    constexpr int kMostOfOneBranch = 8;
    std::map<uint64_t, int> tried;
    for (const SideProbe& side : resolution_.sides) {
      if (std::ranges::count(side.probe.sizes | std::views::values, 0) ||
          ++tried[side.instruction] > kMostOfOneBranch)
        continue;
      if (side.is_natural || side.probe.planted) passes(side.probe);
      if (!side.is_natural && !bench_.needs_other_plan())
        examiner_.examine_alone(side.probe, side.route);
    }
  }

  // Few models are meant for an empty input, so a fault that shows only there limits the file.
  void try_empty(const Strings& axes) {
    if (axes.size() == 1 && path_.probe.sizes.at(axes.front()) == 0) return;
    if (std::ranges::count(bench_.options.nonempty_axes, axes.front()))
      return void(std::ranges::copy(axes, std::back_inserter(result_.must_not_be_empty)));
    const TracePlan plan = bench_.next_plan;
    for (const AxisSizes& sizes : with_size(axes, 0)) {
      try {
        if (passes({sizes}, axes)) return;
        if (bench_.next_plan == plan) continue;
      } catch (const ExportError&) {
        // It is told below.
      }
      bench_.next_plan = plan;
      if (!examiner_.raises_on({sizes}))
        return void(std::ranges::copy(axes, std::back_inserter(result_.must_not_be_empty)));
      add_line(bench_.report.notes,
               fmt::format("the file raises at {}=0, which PyTorch takes", fmt::join(axes, "=")));
    }
  }

  Workbench& bench_;
  const ProbeMaker& probes_;
  Path& path_;
  const Resolution& resolution_;
  const Compiled& compiled_;
  Examiner examiner_;
  Facts required_;
  std::vector<Strings> groups_;
  std::map<Probe, bool> outcomes_;
  std::vector<Probe> answered_;
  Verification result_;
};

}  // namespace

Verification verify(Workbench& bench, Path& path, const Resolution& resolution,
                    const Compiled& compiled) {
  return Verifier(bench, path, resolution, compiled).run();
}

}  // namespace symport
