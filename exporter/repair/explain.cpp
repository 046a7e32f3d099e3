// Why the graph and eager differ on a probe: a branch, a fixed number, a translation, or rounding.
#include <algorithm>

#include "exporter/repair/constants.h"
#include "exporter/repair/resolver.h"
#include "exporter/verify/locate.h"

namespace symport {
namespace {

// With a window larger than its input, this answers with nothing on some processors. On the others
// it raises, as the file does.
bool is_overhanging_convolution(const Node& node) {
  if (!node.op().starts_with("quantized::conv") || node.outputs().size() != 1) return false;
  const Type& type = node.output().type();
  return type.shape.size() > 2 && std::count(type.shape.begin() + 2, type.shape.end(), 0) > 0;
}

}  // namespace

std::string tracing_warning(const std::string& where, const Comparison& difference) {
  return fmt::format(
      "The model asks whether it is traced, and then computes something else: on {}, {}. The file "
      "follows the traced model.",
      where, difference.detail);
}

// Tracing again shows whether the program did something else, or the translation is at fault.
Resolver::Outcome Resolver::explain(const Probe& probe, const AtenTensors& wanted,
                                    const Comparison& failed) {
  std::optional<Trace> other = bench_.try_trace(probe, pinned());
  if (!other) return explain_without_trace(probe, failed);
  if (failed.raised && probe.values != Probe::Values::Same &&
      find_node(other->model->graph(), is_overhanging_convolution)) {
    exploration_.accepted.pop_back();
    return Outcome::Raised;
  }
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

// Eager takes these inputs, and the model raises on them only when it is traced.
Resolver::Outcome Resolver::explain_without_trace(const Probe& probe, const Comparison& failed) {
  if (bench_.program.stop_following()) throw TraceAgain{};
  for (const Guard& guard : guards()) {
    if (!guard.is(Escape::Kind::Branch) || !guards_->flips(guard, probe.sizes)) continue;
    if (!bounds_path(guard)) decide(guard, Verdict::Check);
    return Outcome::Elsewhere;
  }
  if (bench_.program.use_plain_sizes()) throw TraceAgain{};
  throw Mismatch(
      fmt::format("The graph differs from PyTorch on {}: {}. On those inputs the model raises when "
                  "it is traced, so nothing shows why. Nothing was written.",
                  bench_.probes.describe(probe), failed.detail));
}

bool Resolver::explain_by_branch(const Probe& probe, Trace& other) {
  for (const Guard& guard : guards()) {
    const Escape* twin =
        guard.is(Escape::Kind::Branch) ? counterpart(path_.trace, *guard.escape, other) : nullptr;
    if (!twin || twin->number == guard.expected()) continue;
    if (bounds_path(guard)) return true;
    if (changes_nothing(guard)) {
      decide(guard, Verdict::Harmless);
      continue;
    }
    split_at(guard, probe, std::move(other));
    return true;
  }
  return false;
}

void Resolver::refuse_loop(const Node& node, const std::string& follows) const {
  Workbench::refuse(
      path_.trace, node,
      fmt::format("the number of steps here follows {}, or the choice of what to run does, and a "
                  "trace holds only the example's steps. Choose with `if`. Write a loop with "
                  "tensor operators, script it "
                  "(torch.jit.script_if_tracing), use torch.while_loop, or leave the axis static.",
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
                                "trace can see says why. Branch on tensors or on `x.shape`, or "
                                "wrap the code with symport.opaque.",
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
                             "symbolic if it is yours, or rewrite the call with other operators.",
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

  explain_by_rounding(probe, wanted, failed);
}

// Each operator is right, so the rest is rounding, unless a pass has changed the graph's meaning.
void Resolver::explain_by_rounding(const Probe& probe, const AtenTensors& wanted,
                                   const Comparison& failed) {
  const std::string where = bench_.probes.describe(probe);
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
      bench_.report.warnings,
      fmt::format("Each operator agrees with PyTorch, but the model magnifies rounding: on {}, {}.",
                  where, failed.detail));
}

}  // namespace symport
