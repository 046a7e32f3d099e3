#include "exporter/driver/mismatch.h"

#include <algorithm>

#include "exporter/driver/loop_checks.h"
#include "exporter/lowering/checks.h"
#include "exporter/resolve/refusal.h"
#include "exporter/trace/difference.h"
#include "exporter/verify/fixed_draws.h"
#include "exporter/verify/indeterminacy.h"
#include "exporter/verify/locate.h"
#include "exporter/verify/rounding.h"
#include "ir/custom_format.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

constexpr const char* kAtCheck = "a check fails";

// With a window larger than its input, this answers with nothing on some processors. On the others
// it raises, as the file does.
bool is_overhanging_convolution(const Node& node) {
  if (!node.op().starts_with("quantized::conv") || node.outputs().size() != 1) return false;
  const Type& type = node.output().type();
  return type.shape.size() > 2 && std::count(type.shape.begin() + 2, type.shape.end(), 0) > 0;
}

// PyTorch's own generator is seeded alike for each run, but nothing else is.
bool draws_unseeded(const Node& node) { return node.attributes.has(aten::kRandom); }

// A placeholder's values mean nothing, even where two runs of it agree.
bool has_placeholder(const Compiled& compiled) {
  return find_node(compiled.model->graph(), [](const Node& node) {
    return node.metadata.contains(custom_format::kPlaceholderKey);
  });
}

// torchvision's routes for tracing and for eager put equal scores in another order.
bool suppresses_boxes(const Node& node) { return node.op().find("nms") != std::string::npos; }

bool leaves_memory_unfilled(const Node& node) {
  return is_left_unfilled(node) && node.output().type().has_shape &&
         product(node.output().shape()) != 0;
}

}  // namespace

Comparison Examiner::run(const Compiled& compiled, const Probe& probe, const AtenTensors& wanted,
                         Strictness strictness) const {
  try {
    return bench_.comparer(compiled).compare(
        bench_.interpret(compiled, bench_.probes.inputs(probe)), wanted, strictness);
  } catch (const KernelError& error) {
    // A translation may fail just ahead of the check of what it takes for granted.
    const bool is_check = find_node(compiled.model->graph(), [&](const Node& node) {
      return node.metadata.contains(kCheckKey) &&
             (&node == error.node || (node.origin && node.origin == error.node->origin));
    });
    return {false, INFINITY,
            is_check ? kAtCheck : fmt::format("the graph cannot run: {}", error.what()), true};
  } catch (const ProgramError& error) {
    return {false, INFINITY, fmt::format("a custom node raises: {}", error.what()), true};
  }
}

bool Examiner::raises_on(const Probe& probe) const {
  return run(compiled_, probe, {}, Strictness::Gross).raised;
}

// Tracing again shows whether the program did something else, or the translation is at fault.
std::optional<Agreement> Examiner::examine(const Probe& probe, const AtenTensors& wanted) {
  const Comparison failed = run(compiled_, probe, wanted, Strictness::Outputs);
  if (failed.agrees && !has_placeholder(compiled_))
    return Agreement{failed.error, failed.is_telling};
  if (failed.detail == kAtCheck && probe != path_.probe) return {};
  const std::string where = bench_.probes.describe(probe);
  std::optional<Trace> traced = bench_.try_trace(probe, {.unrolls = path_.trace.has_rolled_loops});
  // A shortcut that the model takes only in eager, as for a mask of ones, can hide that the sizes
  // do not fit together.
  const bool is_made_up =
      probe != bench_.probes.example() && !std::ranges::count(bench_.probes.given(), probe);
  if (!traced && failed.raised && is_made_up && !bench_.needs_other_plan()) {
    add_line(bench_.report.notes,
             fmt::format("the file raises on {}, as the model does when it is traced", where));
    return {};
  }
  if (!traced) {
    if (bench_.needs_other_plan() || ask_for_plainer_numbers(bench_.next_plan)) return {};
    throw Mismatch(fmt::format(
        "The graph differs from PyTorch on {}: {}. On those inputs the model raises when it is "
        "traced, so nothing shows why. Nothing was written.",
        where, failed.detail));
  }
  if (failed.raised && probe.values != Probe::Values::Same &&
      find_node(traced->model->graph(), is_overhanging_convolution)) {
    return {};
  }
  const Comparison itself = bench_.comparer(compiled_).compare(as_stored(traced->tensors->results),
                                                               wanted, Strictness::Gross);
  const Graph& graph = traced->model->graph();
  if (!itself.agrees && !find_node(graph, draws_unseeded) && !excuses_difference(graph)) {
    if (ask_for_plainer_numbers(bench_.next_plan)) return {};
    throw Mismatch(fmt::format(
        "The model itself gives another answer when it is traced, on {}: {}. It may keep state "
        "between calls outside its modules, or take another route for tracing. Nothing was "
        "written.",
        where, itself.detail));
  }
  const AtenTensors held_to = itself.agrees ? wanted : as_stored(traced->tensors->results);
  Path other{*std::move(traced), probe};
  Agreement found{failed.error, true};
  if (!has_ifs_ && compare_traces(path_.trace, other.trace).empty()) {
    found = explain_by_operators(path_, compiled_, probe, held_to, failed);
  } else {
    const Compiled alone = bench_.compile(bench_.lower(other), other.trace);
    const Comparison own = run(alone, probe, held_to, Strictness::Outputs);
    if (!own.agrees || has_placeholder(alone))
      found = explain_by_operators(other, alone, probe, held_to, own);
    const bool is_right = has_ifs_ && (run(compiled_, probe, wanted, Strictness::File).agrees ||
                                       is_as_its_path(other, probe));
    if (!is_right) explain_other_trace(probe, other.trace, failed);
  }
  if (bench_.needs_other_plan()) return {};
  found.is_direct = found.is_direct && itself.agrees;
  return found;
}

// Whether two runs of the model may differ. The graph is then held to the traced one.
bool Examiner::excuses_difference(const Graph& traced) {
  const Node* unfilled = find_node(traced, leaves_memory_unfilled);
  const Node* node = unfilled ? unfilled : find_node(traced, suppresses_boxes);
  if (!node) return false;
  const std::string call =
      fmt::format("{} at {}", node->origin->op, to_string(node->origin->location));
  if (unfilled) {
    doubt_ = fmt::format(
        "PyTorch's own results change from run to run, perhaps as {} leaves memory unfilled", call);
  } else {
    add_line(bench_.report.notes,
             call + " chooses among equal values, so the file was held to a traced run");
  }
  return true;
}

// Whether the whole graph does on the probe what that probe's own trace does.
bool Examiner::is_as_its_path(Path& own, const Probe& probe) {
  if (path_.trace.has_rolled_loops) {
    if (repeats_its_steps(bench_, compiled_, own)) return true;
    if (draws_random_numbers(*compiled_.model)) return false;
  }
  const Compiled whole = with_fixed_draws(path_, true);
  const Compiled alone = with_fixed_draws(own, true);
  try {
    return bound(alone, probe).compare(repeatable(whole, probe)).agrees;
  } catch (const KernelError&) {
    return false;
  }
}

Compiled Examiner::with_fixed_draws(Path& path, bool is_optimized) const {
  Lowered lowered = bench_.lower(path);
  fix_draws(*lowered.model);
  return is_optimized ? bench_.compile(std::move(lowered), path.trace)
                      : bench_.settle(std::move(lowered), path.trace);
}

AtenTensors Examiner::repeatable(const Compiled& compiled, const Probe& probe) const {
  return without_random(bench_.interpret(compiled, bench_.probes.inputs(probe)), *compiled.model,
                        draws_);
}

// PyTorch's kernels and our formulas for them may both be off by more than a runtime's one kernel.
RoundingBound Examiner::bound(const Compiled& compiled, const Probe& probe) const {
  constexpr int kMostUnits = 64;
  AtenTensors inputs = bench_.probes.inputs(probe);
  inputs.insert(inputs.end(), compiled.initial_state.begin(), compiled.initial_state.end());
  return {*compiled.model, std::move(inputs), bench_.comparer(compiled), kMostUnits,
          [this] { bench_.program.checkpoint(); }};
}

void Examiner::examine_alone(const Probe& probe, const Forced& route) {
  std::optional<Trace> traced = bench_.try_trace(probe, route);
  // A trace with a rolled loop has no results that its graph must give.
  if (!traced || traced->has_rolled_loops) return;
  Path side{*std::move(traced), probe};
  const Compiled alone = bench_.compile(bench_.lower(side), side.trace);
  const Comparison own = run(alone, probe, side.trace.tensors->results, Strictness::Outputs);
  if (!own.agrees) explain_by_operators(side, alone, probe, side.trace.tensors->results, own);
}

// The probe's own trace is right, and the graph is not.
void Examiner::explain_other_trace(const Probe& probe, const Trace& other,
                                   const Comparison& failed) {
  const std::string where = bench_.probes.describe(probe);
  if (has_ifs_) {
    if (std::exchange(bench_.next_plan.joins_sides, false)) return;
    throw Mismatch(fmt::format(
        "With its branches and checks in place, the graph differs from PyTorch on {}: {}. Nothing "
        "was written.",
        where, failed.detail));
  }
  const Difference difference = compare_traces(path_.trace, other);
  const Node* view = difference.structure ? view_or_copy(path_.trace, other) : nullptr;
  const Node& node = view                   ? *view
                     : difference.structure ? *difference.structure
                                            : *difference.constants.front().user;
  const Refusal refusal = refusal_at(
      path_.trace, node,
      view ? fmt::format(
                 "whether {} gives a view or a copy changes on {}, and with it what a write "
                 "in place reaches. Add clone() after it if the original is to stay as it is, and "
                 "else write to the original itself.",
                 node.op(), where)
      : difference.structure
          ? fmt::format(
                "the model runs other operators here on {}, and nothing that a trace can see "
                "says why. Branch on tensors or on `x.shape`, or wrap the code with "
                "symport.opaque.",
                where)
          : fmt::format("a value used here is another on {}. It is computed outside PyTorch, from "
                        "the inputs or at random, so the file would keep the example's. Compute it "
                        "with tensor operators, or wrap the computation with symport.opaque to get "
                        "a custom node.",
                        where));
  if (refusal.function.empty() || !bench_.next_plan.whole.insert(refusal.function).second)
    throw ExportError(refusal.message);
}

Agreement Examiner::explain_by_operators(Path& path, const Compiled& compiled, const Probe& probe,
                                         const AtenTensors& wanted, const Comparison& failed) {
  const std::string where = bench_.probes.describe(probe);
  const Finding finding = locate(bench_, path, probe);
  if (finding.node) {
    if (const std::string function = path.trace.function_of(*finding.node);
        !function.empty() && finding.node->attributes.has(kRepair)) {
      bench_.next_plan.whole.insert(function);
      return {};
    }
    const Origin* origin = finding.node->origin.get();
    throw Mismatch(fmt::format(
        "The graph differs from PyTorch on {}: {}.{} Nothing was written.", where, failed.detail,
        origin ? fmt::format("\nThe first node that diverges is {} at {}, which {}.\nCorrect its "
                             "symbolic if it is yours, or rewrite the call with other operators.",
                             origin->op, to_string(origin->location), finding.detail)
               : ""));
  }
  for (const std::string& line : finding.unchecked) {
    add_line(bench_.report.notes,
             line + ", so its values were not compared; what follows it was, on PyTorch's values");
  }
  for (const Location& call : finding.draws) add_line(draws_, call);
  if (!finding.unchecked.empty())
    return {NAN, explain_by_rounding(path, probe, {}, failed).is_telling, false};
  if (run(compiled, probe, wanted, Strictness::File).agrees) return {failed.error, true};
  if (bench_.options.tolerance) {
    throw Mismatch(fmt::format(
        "On {}, {}, which is beyond the tolerance that was asked for, although each operator "
        "alone is within it. Nothing was written.",
        where, failed.detail));
  }
  const Comparison bounded =
      explain_by_rounding(path, probe, finding.is_coarse ? AtenTensors() : wanted, failed);
  if (!run(compiled, probe, wanted, Strictness::Gross).agrees) {
    add_line(bench_.report.warnings,
             fmt::format("Each operator agrees with PyTorch, but the model magnifies rounding: on "
                         "{}, {}. Rounding moves a run in float64 as far.",
                         where, failed.detail));
  }
  return {failed.error, bounded.is_telling};
}

// Each operator is right, so the rest is rounding, unless a pass has changed the graph's meaning.
Comparison Examiner::explain_by_rounding(Path& path, const Probe& probe, const AtenTensors& wanted,
                                         const Comparison& failed) {
  const std::string where = bench_.probes.describe(probe);
  const Compiled plain = with_fixed_draws(path, false);
  RoundingBound rounding = bound(plain, probe);
  if (!rounding.compare(wanted).agrees) {
    throw Mismatch(fmt::format(
        "On {}, {}. Each operator alone is near PyTorch's, but the model magnifies the difference, "
        "and rounding does not move a run in float64 that far. If a symbolic of yours is an "
        "approximation, make it exact; rtol= and atol= can allow for the difference. Nothing was "
        "written.",
        where, failed.detail));
  }
  const Comparison optimized = rounding.compare(repeatable(with_fixed_draws(path, true), probe));
  if (optimized.agrees) return optimized;
  throw Mismatch(fmt::format(
      "The graph agrees with PyTorch until it is optimized and adapted to the opset. On {}, {}. "
      "This is a fault of symport; optimize=False or a later opset may avoid it. Nothing was "
      "written.",
      where, optimized.detail));
}

}  // namespace symport
