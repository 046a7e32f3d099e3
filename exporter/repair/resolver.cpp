#include "exporter/repair/resolver.h"

#include <algorithm>

#include "exporter/repair/checks.h"
#include "exporter/repair/routes.h"

namespace symport {
Resolver::Verdict Resolver::verdict(const Guard& guard) const {
  const auto found = verdicts_.find(key_of(guard));
  return found == verdicts_.end() ? Verdict::Open : found->second;
}

void Resolver::decide(const Guard& guard, Verdict verdict) {
  verdicts_[key_of(guard)] = verdict;
  if (guard.is(Escape::Kind::Branch) && bounds_path(guard))
    guard.node->attributes.set({kDecisive, true});
}

const std::vector<Guard>& Resolver::guards() const {
  static const std::vector<Guard> none;
  return guards_ ? guards_->all() : none;
}

void Resolver::rebuild() {
  Lowered lowered = bench_.lower(path_);
  guards_.reset();
  if (has_guards(path_.trace, lowered)) {
    guarded_ = std::move(lowered);
    guards_.emplace(path_.trace, guarded_);
    if (bench_.program.follow_numbers(guards_->lines_to_follow())) throw TraceAgain{};
    lowered = bench_.lower(path_);
  }
  for (const Guard& guard : guards()) {
    if (verdict(guard) == Verdict::Given && !joined_.contains(guard.node)) decide_repeats(guard);
  }
  compiled_ = bench_.compile(std::move(lowered), path_.trace);
  outcomes_.clear();
  verified_.clear();
}

std::optional<Compiled> Resolver::run() && {
  for (bool is_done = false; !is_done;) {
    try {
      rebuild();
      settle_indices();
      settle_data_guards();
      probe_everything();
      is_done = true;
    } catch (const Repaired&) {
      continue;
    }
  }
  bench_.report.verified.insert(bench_.report.verified.end(), verified_.begin(), verified_.end());
  mark_turns();
  add_checks();
  make_ifs();
  add_nonempty_checks();
  return std::move(compiled_);
}

void Resolver::mark_turns() {
  for (const Guard& guard : guards()) {
    if (!guard.is(Escape::Kind::Branch) || guard.follows != Guard::Follows::Data) continue;
    if (verdict(guard) == Verdict::Harmless)
      guard.node->attributes.set({kHarmless, guard.escape->site.instruction});
    if (verdict(guard) == Verdict::Precondition) guard.node->attributes.set({kRaises, true});
  }
}

// What only the other side of a branch needs is not asked of all inputs.
void Resolver::report(Strings& lines, const Guard& guard) const {
  if (std::ranges::count(lines, guard.describe())) return;
  Guard qualified = guard;
  if (fork_) qualified.text += ", on the other side of the branch at " + place_of(*fork_);
  add_line(lines, qualified.describe());
}

void Resolver::add_checks() {
  std::set<std::pair<size_t, double>> checked;
  for (const Guard& guard : guards()) {
    if (verdict(guard) == Verdict::Precondition) report(bench_.report.preconditions, guard);
    if (verdict(guard) != Verdict::Check) continue;
    if (guard.value && !checked.emplace(guard.value.id(), guard.expected()).second) continue;
    require(guard);
    report(bench_.report.checks, guard);
    compiled_.reset();
  }
}

void Resolver::add_nonempty_checks() {
  Graph& graph = path_.trace.model->graph();
  Node* const first = fork_ ? fork_->node->next() : graph.first();
  const std::vector<InputSpec>& inputs = bench_.options.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& [axis, name] : inputs[i].dynamic_axes) {
      if (!nonempty_axes_.erase(name)) continue;
      require_nonempty(first ? *first : graph.end(), graph.inputs()[i], axis, name + " > 0");
      add_line(bench_.report.checks, name + " > 0");
      compiled_.reset();
    }
  }
}

// The answers that keep a run on this path where the data would take it off.
Forced Resolver::pinned() const {
  Forced forced = path_.forced;
  for (const Guard& guard : guards()) {
    if (guard.is(Escape::Kind::Branch) && guard.follows == Guard::Follows::Data &&
        bounds_path(guard)) {
      forced[guard.escape->ordinal] = guard.expected();
    }
  }
  return forced;
}

// A guard that is still open may be the real reason that a later one flips, so the first counts.
bool Resolver::leaves_path(const AxisSizes& sizes) {
  for (const Guard& guard : guards()) {
    if (guard.escape && path_.forced.contains(guard.escape->ordinal)) continue;
    const bool is_open_branch = verdict(guard) == Verdict::Open && guard.is(Escape::Kind::Branch);
    if ((is_open_branch || bounds_path(guard)) && guards_->flips(guard, sizes))
      return bounds_path(guard);
  }
  return false;
}

Comparison Resolver::run_graph(const Compiled& compiled, const Probe& probe,
                               const AtenTensors& wanted, Strictness strictness) const {
  try {
    return bench_.comparer(compiled).compare(
        bench_.interpret(compiled, bench_.probes.inputs(probe)), wanted, strictness);
  } catch (const KernelError& error) {
    return {false, INFINITY, fmt::format("the graph cannot run: {}", error.what()), true};
  } catch (const ProgramError& error) {
    return {false, INFINITY, fmt::format("a custom node raises: {}", error.what()), true};
  }
}

// The model raises when it is kept on this path, which an earlier branch may have left for good.
Resolver::Outcome Resolver::try_without_later_pins(const Probe& probe) {
  for (const Guard& guard : guards()) {
    if (!guard.is(Escape::Kind::Branch) || verdict(guard) != Verdict::Open ||
        !guards_->flips(guard, probe.sizes))
      continue;
    const Forced forced = answers_up_to(pinned(), *guard.escape);
    std::optional<Trace> trace =
        forced == pinned() ? std::nullopt : bench_.try_trace(probe, forced);
    if (!trace) break;
    if (changes_nothing(guard)) continue;
    split(guard, {*std::move(trace), probe, forced});
    return Outcome::Elsewhere;
  }
  return Outcome::Raised;
}

Resolver::Outcome Resolver::try_probe(const Probe& probe) {
  const int variant = probe.given ? -1 - static_cast<int>(*probe.given)
                                  : static_cast<int>(probe.values) + 3 * probe.seed;
  const auto [known, is_new] = outcomes_.try_emplace({probe.sizes, variant}, Outcome::Elsewhere);
  Outcome& outcome = known->second;
  if (!is_new || !bench_.probes.is_allowed(probe.sizes)) return outcome;
  if (leaves_path(probe.sizes)) {
    if (probe.given) exploration_.accepted.push_back(probe);
    return outcome;
  }
  AtenTensors wanted;
  try {
    if (const Forced forced = pinned(); forced.empty()) {
      wanted = bench_.run_eager(probe);
    } else if (std::optional<Trace> trace = bench_.try_trace(probe, forced)) {
      wanted = trace->results;
    } else {
      return outcome = try_without_later_pins(probe);
    }
  } catch (const ProgramError&) {
    if (probe.values == Probe::Values::Same) throw;
    return outcome = Outcome::Raised;
  }
  exploration_.accepted.push_back(probe);
  const Comparison comparison = run_graph(*compiled_, probe, wanted, Strictness::Outputs);
  outcome = comparison.agrees ? Outcome::Passed : explain(probe, wanted, comparison);
  if (outcome != Outcome::Passed) return outcome;
  // Outputs that follow random numbers or ties differ by more than any error.
  const bool is_comparable = comparison.agrees || exploration_.is_repeatable;
  verified_.push_back({bench_.probes.describe(probe), is_comparable ? comparison.error : NAN});
  for (const auto& [axis, size] : probe.sizes) {
    if (size != 0 && size != bench_.probes.example_sizes().at(axis))
      exploration_.varied_axes.insert(axis);
  }
  return outcome;
}

}  // namespace symport
