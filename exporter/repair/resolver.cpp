#include "exporter/repair/resolver.h"

#include <algorithm>

#include "exporter/repair/constants.h"
#include "exporter/repair/graft.h"
#include "exporter/verify/locate.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

bool computes_a_tensor_between(const Node* first, const Node* last) {
  for (const Node* node = first; node && node != last; node = node->next()) {
    const auto is_tensor = [](Value x) { return x.type().has_shape && x.rank() > 0; };
    if (std::ranges::any_of(node->outputs(), is_tensor)) return true;
  }
  return false;
}

// How often the call of the function that holds the escape came to it. Comparing two shapes tests
// one size after another, which is one visit.
int64_t visits(const Trace& trace, const Escape& escape) {
  int64_t count = 0;
  const Node* previous = nullptr;
  for (const Escape& each : trace.escapes) {
    if (each.site != escape.site) continue;
    count += !previous || computes_a_tensor_between(previous, each.node);
    previous = each.node;
  }
  return count;
}

}  // namespace

std::string tracing_warning(const std::string& where, const Comparison& difference) {
  return fmt::format(
      "The model asks whether it is traced, and then computes something else: on {}, {}. The file "
      "follows the traced model.",
      where, difference.detail);
}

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
  if (has_guards(path_.trace, lowered)) guards_.emplace(path_.trace, bench_.lower(path_));
  if (guards_ && bench_.program.follow_numbers(guards_->lines_to_follow())) throw TraceAgain{};
  compiled_ = bench_.compile(std::move(lowered), path_.trace);
  outcomes_.clear();
  verified_.clear();
}

std::optional<Compiled> Resolver::run() && {
  for (bool is_done = false; !is_done;) {
    try {
      rebuild();
      settle_data_guards();
      probe_everything();
      is_done = true;
    } catch (const Repaired&) {
      continue;
    }
  }
  bench_.report.verified.insert(bench_.report.verified.end(), verified_.begin(), verified_.end());
  finish_guards();
  return std::move(compiled_);
}

// From the last to the first, since a split takes in all that follows it.
void Resolver::finish_guards() {
  Report& report = bench_.report;
  std::set<size_t> checked;
  for (const Guard& guard : guards()) {
    if (verdict(guard) == Verdict::Precondition) add_line(report.preconditions, guard.describe());
    if (verdict(guard) != Verdict::Check) continue;
    if (guard.value && !checked.insert(guard.value.id()).second) continue;
    add_line(report.checks, guard.describe());
    compiled_.reset();
    if (guard.escape) {
      require(*guard.escape, guard.text);
    } else {
      Strings enforced = guard.node->attributes.texts(kEnforce, {});
      enforced.push_back(guard.text);
      guard.node->attributes.set({kEnforce, enforced});
    }
  }
  for (auto guard = guards().rbegin(); guard != guards().rend(); ++guard) {
    if (verdict(*guard) != Verdict::Split) continue;
    Path& other = other_sides_.at(guard->node);
    resolve_other_side(*guard, other);
    graft(path_.trace, *guard->escape, other);
    add_line(report.repairs, fmt::format("both sides of the branch at {} are in an If",
                                         to_string(guard->node->origin->location)));
    compiled_.reset();
  }
  const std::vector<InputSpec>& inputs = bench_.options.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& [axis, name] : inputs[i].dynamic_axes) {
      if (!nonempty_axes_.erase(name)) continue;
      require_nonempty(path_.trace, i, axis, name + " > 0");
      add_line(report.checks, name + " > 0");
      compiled_.reset();
    }
  }
}

void Resolver::resolve_other_side(const Guard& branch, Path& other) {
  Resolver inner(bench_, exploration_, other);
  for (const Guard& guard : guards()) {
    const Escape* twin =
        guard.escape ? counterpart(path_.trace, *guard.escape, other.trace) : nullptr;
    if (twin && verdict(guard) > Verdict::Open) {
      inner.verdicts_[{twin->node, ""}] = bounds_path(guard) ? Verdict::Given : verdict(guard);
    }
    if (&guard == &branch) break;
  }
  std::move(inner).run();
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
      return outcome = Outcome::Raised;
    }
  } catch (const ProgramError&) {
    if (probe.values == Probe::Values::Same) throw;
    return outcome = Outcome::Raised;
  }
  exploration_.accepted.push_back(probe);
  const Comparison comparison = run_graph(*compiled_, probe, wanted, Strictness::Outputs);
  if (!comparison.agrees) outcome = explain(probe, wanted, comparison);
  if (comparison.agrees) outcome = Outcome::Passed;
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

// Tracing again shows whether the program did something else, or the translation is at fault.
Resolver::Outcome Resolver::explain(const Probe& probe, const AtenTensors& wanted,
                                    const Comparison& failed) {
  std::optional<Trace> other = bench_.try_trace(probe, pinned());
  if (!other) return Outcome::Elsewhere;
  const Difference difference = compare(*other);
  if (!difference.empty() && explain_by_branch(probe, *other)) return Outcome::Elsewhere;
  // A short axis gives fewer chunks than were asked for. All longer ones give the same number.
  for (const Guard& guard : guards()) {
    if (guard.escape || !guard.node->is("aten::chunk") || !guards_->flips(guard, probe.sizes))
      continue;
    decide(guard, Verdict::Check);
    return Outcome::Elsewhere;
  }
  if (difference.structure) refuse_structure(probe, *other, difference);
  if (!difference.empty()) {
    std::vector<Trace> others = observe(Probe::Values::Stirred);
    others.push_back(*std::move(other));
    repair_from(std::move(others));
  }
  for (const Guard& guard : guards()) {
    const bool may_be_why =
        guard.follows == Guard::Follows::Data || guards_->flips(guard, probe.sizes);
    if (guard.escape || !may_be_why || (probe.values == Probe::Values::Same && !probe.given))
      continue;
    decide(guard, Verdict::Check);
    return Outcome::Elsewhere;
  }
  explain_by_operators(probe, wanted, failed, *other);
  return Outcome::Passed;
}

bool Resolver::explain_by_branch(const Probe& probe, Trace& other) {
  for (const Guard& guard : guards()) {
    const Escape* twin =
        guard.is(Escape::Kind::Branch) ? counterpart(path_.trace, *guard.escape, other) : nullptr;
    if (!twin || twin->number == guard.expected()) continue;
    if (bounds_path(guard)) return true;
    const Trace forced = force(guard, twin->number);
    if (!forced.raised && compare(forced).empty()) {
      decide(guard, Verdict::Harmless);
      continue;
    }
    split(guard, {std::move(other), probe, pinned()});
    return true;
  }
  return false;
}

void Resolver::split(const Guard& guard, Path other) {
  const Escape* twin = counterpart(path_.trace, *guard.escape, other.trace);
  if (twin && visits(other.trace, *twin) != visits(path_.trace, *guard.escape) &&
      std::max(visits(other.trace, *twin), visits(path_.trace, *guard.escape)) > 1) {
    // A branch that comes again in each layer is met as often whichever way it goes.
    refuse_loop(*guard.node, guard.follows == Guard::Follows::Data ? "the data" : guard.text);
  }
  const bool is_at_top = &guard.node->graph() == &path_.trace.model->graph();
  if (exploration_.branches_left == 0 || !is_at_top || !can_graft(path_.trace, other.trace)) {
    if (const std::string function = path_.trace.function_of(*guard.node);
        !function.empty() && bench_.options.allow_custom_nodes) {
      throw BodyIsNotEnough{function};
    }
    return decide(guard, Verdict::Check);
  }
  --exploration_.branches_left;
  decide(guard, Verdict::Split);
  // What was pinned beyond this point belongs to the other branch.
  other.forced.erase(other.forced.upper_bound(guard.escape->ordinal), other.forced.end());
  other_sides_.insert_or_assign(guard.node, std::move(other));
  // Later tests of the same condition are decided by this one.
  for (const Guard& later : guards()) {
    if (&later > &guard && later.value && later.value == guard.value) decide(later, Verdict::Given);
  }
}

void Resolver::refuse_loop(const Node& node, const std::string& follows) const {
  Workbench::refuse(path_.trace, node,
                    fmt::format("the number of steps here follows {}, and a trace holds only the "
                                "example's steps. Write the "
                                "loop with tensor operators, script it "
                                "(torch.jit.script_if_tracing), use torch.while_loop, "
                                "or leave the axis static.",
                                follows));
}

void Resolver::refuse_structure(const Probe& probe, const Trace& other,
                                const Difference& difference) {
  Strings axes;
  for (const auto& [axis, size] : probe.sizes) {
    if (size != path_.probe.sizes.at(axis)) axes.push_back(axis);
  }
  for (const Guard& guard : guards()) {
    const Escape* twin = guard.escape ? counterpart(path_.trace, *guard.escape, other) : nullptr;
    const bool differs = guards_->flips(guard, probe.sizes) ||
                         (twin && twin->number != guard.expected()) ||
                         (guard.follows == Guard::Follows::Data && !guard.is(Escape::Kind::Branch));
    if (!differs || guard.is(Escape::Kind::Branch) || repaired_.contains(guard.escape)) continue;
    if (guard.follows == Guard::Follows::Data) refuse_loop(*guard.node, "the data");
    Strings named = axes;
    std::erase_if(
        named, [&](const std::string& axis) { return guard.text.find(axis) == std::string::npos; });
    refuse_loop(*guard.node, fmt::format("the dynamic axis '{}'",
                                         fmt::join(named.empty() ? axes : named, "' or '")));
  }
  if (const Node* node = view_or_copy(path_.trace, other)) {
    Workbench::refuse(
        path_.trace, *node,
        fmt::format("whether {} gives a view or a copy changes on {}, and with it what a write in "
                    "place reaches. Use view() or clone(), which always do the one or the other.",
                    node->op(), bench_.probes.describe(probe)));
  }
  Workbench::refuse(path_.trace, *difference.structure,
                    fmt::format("the model runs other operators here on {}, and nothing that a "
                                "trace can see says why. Branch "
                                "on tensors or on `x.shape`, or wrap the code with symport.opaque.",
                                bench_.probes.describe(probe)));
}

void Resolver::repair_from(std::vector<Trace> others) {
  // A formula that fits nearby may not hold far away, as min(n, 500) shows.
  if (std::optional<Trace> far = with_far_numbers(); far && !compare(*far).structure)
    others.push_back(*std::move(far));
  repaired_.merge(repair_constants(path_.trace, others, bench_.report.repairs));
  throw Repaired{};
}

void Resolver::repair_if_different(std::vector<Trace> others) {
  const auto differs = [&](const Trace& other) { return !compare(other).empty(); };
  if (std::ranges::any_of(others, differs)) repair_from(std::move(others));
}

void Resolver::explain_by_operators(const Probe& probe, const AtenTensors& wanted,
                                    const Comparison& failed, const Trace& other) {
  const std::string where = bench_.probes.describe(probe);
  const Finding finding = locate(bench_, path_, probe, pinned());
  if (finding.node) {
    if (const std::string function = path_.trace.function_of(*finding.node);
        !function.empty() && finding.node->attributes.has(kRepair)) {
      throw BodyIsNotEnough{function};
    }
    const Origin* origin = finding.node->origin.get();
    throw Mismatch(fmt::format(
        "The graph differs from PyTorch on {}: {}.{} Nothing was written.", where, failed.detail,
        origin ? fmt::format("\nThe first node that diverges is {} at {}, which {}.\nCorrect its "
                             "symbolic if it is yours, "
                             "or rewrite the call with other operators.",
                             origin->op, to_string(origin->location), finding.detail)
               : ""));
  }
  Report& report = bench_.report;
  for (const std::string& line : finding.unchecked) {
    add_line(report.notes,
             line + ", so its values were not compared; what follows it was, on PyTorch's values");
    exploration_.is_repeatable = false;
  }
  if (!finding.unchecked.empty()) return;

  const Comparison traced =
      bench_.comparer(*compiled_).compare(as_stored(other.results), wanted, Strictness::Outputs);
  if (!traced.agrees) {
    if (!bench_.program.consulted_tracing()) {
      if (bench_.program.stop_following() || bench_.program.use_plain_sizes()) throw TraceAgain{};
      throw Mismatch(fmt::format(
          "The model itself gives another answer when it is traced, on {}: {}. It may keep "
          "state between calls, outside its modules. Nothing was written.",
          where, traced.detail));
    }
    exploration_.is_repeatable = false;
    return add_line(report.warnings, tracing_warning(where, traced));
  }

  // Each operator is right, so the rest is rounding, unless a pass has changed the graph's meaning.
  const Comparison gross = run_graph(*compiled_, probe, wanted, Strictness::Gross);
  if (gross.agrees) return;
  if (bench_.options.tolerance) {
    throw Mismatch(fmt::format(
        "On {}, {}, which is beyond the tolerance that was asked for, although each operator "
        "alone is within it. Nothing was written.",
        where, failed.detail));
  }
  // The least change to what is quantized may move it by a whole step.
  bool quantizes = false;
  walk(compiled_->model->graph(), [&](const Node& node) {
    quantizes |= node.is("QuantizeLinear") || node.is("DequantizeLinear");
  });
  if (!quantizes && run_graph(bench_.settle(bench_.lower(path_), path_.trace), probe, wanted,
                              Strictness::Operator)
                        .agrees) {
    throw Mismatch(fmt::format(
        "The graph agrees with PyTorch until it is optimized and adapted to the opset. On {}, {}. "
        "This is a fault of symport; optimize=False or a later opset may avoid it. Nothing was "
        "written.",
        where, failed.detail));
  }
  exploration_.is_repeatable = false;
  add_line(
      report.warnings,
      fmt::format("Each operator agrees with PyTorch, but the model magnifies rounding: on {}, {}.",
                  where, failed.detail));
}

}  // namespace symport
