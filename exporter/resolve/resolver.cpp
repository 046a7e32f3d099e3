#include "exporter/resolve/resolver.h"

#include <cmath>

#include "exporter/resolve/audit.h"
#include "exporter/resolve/branches/routes.h"
#include "exporter/resolve/branches/same_graph.h"
#include "exporter/resolve/edits.h"
#include "exporter/resolve/last_step.h"
#include "exporter/resolve/path_resolver.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// Kept apart, each side repeats the rest of the model.
int most_sides(const Trace& trace, bool joins_sides) {
  constexpr int kMost = 512;
  constexpr int kAlwaysAllowed = 16;
  constexpr size_t kMostValuesRepeated = 1 << 16;
  const auto copies = static_cast<int>(kMostValuesRepeated / (trace.model->value_count() + 1));
  return joins_sides ? kMost : std::clamp(copies, kAlwaysAllowed, kMost);
}

Refusal unsteady(const Trace& trace, const Node& branch) {
  return refusal_at(trace, branch,
                    "what the model does after this branch changes from one trace to the next, so "
                    "no file can hold it. Write the branch with torch.cond.");
}

}  // namespace

std::variant<Resolution, Refusal> resolve(Workbench& bench, Path& path) {
  constexpr int kFewSides = 6;
  Exploration exploration{
      bench.plan.keeps_few_sides ? kFewSides : most_sides(path.trace, bench.plan.joins_sides)};
  PathResolver resolver(bench, exploration, path);
  if (std::optional<Refusal> refusal = resolver.run()) return *std::move(refusal);
  if (bench.needs_other_plan()) return Resolution{};
  Findings findings{std::move(bench.report), {}};
  findings.add(resolver.findings);
  bench.report = std::move(findings.report);
  Resolution resolution{
      {}, std::move(findings.sides), findings.has_ifs, std::move(resolver.required)};

  if (exploration.shares_branches) {
    constexpr size_t kMostProbes = 3;
    std::vector<Probe> probes{path.probe};
    for (const SideProbe& side : resolution.sides) {
      if (probes.size() < kMostProbes) add_line(probes, side.probe);
    }
    if (const Node* branch = find_other_route(bench, path.trace, probes)) {
      if (!bench.needs_other_plan()) bench.next_plan.joins_sides = false;
      return unsteady(path.trace, *branch);
    }
  }
  for (const std::string& axis : bench.plan.positive_axes)
    report_verdict(bench.report, axis + " >= 1", {}, Verdict::Precondition);
  for (const auto& [axis, range] : exploration.swept) {
    const std::string text =
        require_range(path.trace, bench.options.inputs, axis, range.first, range.second);
    report_verdict(bench.report, text + ", the sizes at which a fitted formula was tried", {},
                   Verdict::Limit);
  }

  walk(path.trace.model->graph(), [&](Node& node) {
    if (!aten::is_rolled(node)) return;
    node.attributes.erase(aten::kMayHaveExits);
    report_loop(bench.report, node.origin->location);
    resolution.has_ifs = path.trace.has_rolled_loops = true;
  });
  share_last_steps(path.trace.model->graph());
  std::optional<Lowered> lowered = exploration.swept.empty() && !path.trace.has_rolled_loops
                                       ? resolver.take_lowered()
                                       : std::nullopt;
  resolution.lowered = lowered ? *std::move(lowered) : bench.lower(path);
  if (const Node* test = find_redrawn_test(path.trace.model->graph(), resolution.lowered)) {
    return refusal_at(
        path.trace, *test,
        "random numbers decide here whether a loop ends, and they are drawn under or "
        "after another branch or loop of the same step. Draw them at the start of the step.");
  }
  if (resolution.has_ifs) {
    const bool may_keep_apart = bench.plan.joins_sides &&
                                std::exp2(resolution.sides.size()) <= most_sides(path.trace, false);
    // What follows a join knows less of its sizes than it did on either path.
    const std::optional<bool> has_added =
        bench.plan.joins_sides && findings.has_ifs && has_new_caveats(resolution.lowered)
            ? std::nullopt
            : audit(bench, path.trace, resolution.lowered, !may_keep_apart);
    // A path may have proved a guard by a formula that holds only while each step takes that path.
    if (has_added != false) bench.next_plan.irregular.merge(std::set(resolution.lowered.irregular));
    if (bench.needs_other_plan()) return Resolution{};
    if (!has_added) {
      bench.next_plan.joins_sides = false;
      return unsteady(path.trace, branch_at(path.trace, 0) ? *branch_at(path.trace, 0)->node
                                                           : *path.trace.model->graph().last());
    }
    const std::vector<Origin> dropped = drop_needless_ifs(bench, path, resolution.lowered);
    for (const Origin& branch : dropped) {
      const auto is_there = [&](const Node& node) {
        return node.is(aten::kIf) && !node.input(0).producer(aten::kConstant) &&
               node.origin->location == branch.location;
      };
      if (!find_node(path.trace.model->graph(), is_there))
        report_dropped_if(bench.report, branch.location);
    }
    if (*has_added || !dropped.empty()) resolution.lowered = bench.lower(path);
  }
  for (const auto& [text, place] : resolution.lowered.assertions) {
    report_verdict(bench.report, text, place,
                   bench.options.check_assertions ? Verdict::Precondition : Verdict::Unchecked);
  }
  return resolution;
}

}  // namespace symport
