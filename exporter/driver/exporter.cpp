#include "exporter/driver/exporter.h"

#include <algorithm>
#include <unordered_set>

#include "exporter/driver/report.h"
#include "exporter/driver/verification.h"
#include "exporter/lowering/named_nodes.h"
#include "exporter/resolve/edits.h"
#include "exporter/resolve/fit/result_types.h"
#include "ir/copy.h"
#include "passes/aten/rolled_loops.h"
#include "passes/onnx/targets/target.h"

namespace symport {
namespace {

// Each attempt follows more functions, keeps more whole, or gives something up for good.
constexpr int kMostAttempts = 100;

struct Retry {
  TracePlan plan;
  std::exception_ptr error = {};  // what to tell the user if no other plan does better
};

struct Failure {
  std::exception_ptr error;
};

using Outcome = std::variant<Exported, Retry, Failure>;

Outcome after_refusal(Workbench& bench, const Refusal& refusal) {
  const auto error = std::make_exception_ptr(ExportError(refusal.message));
  if (!refusal.function.empty()) bench.next_plan.whole.insert(refusal.function);
  if (bench.needs_other_plan()) return Retry{bench.next_plan};
  return Failure{error};
}

// What the model raises in eager too is the user's to see. Otherwise the trace is to blame.
Outcome after_error_on_example(Workbench& bench, const Trace& trace) {
  bench.run_eager(bench.probes.example());
  const Node* loop = find_node(trace.model->graph(),
                               [](const Node& x) { return x.attributes.has(aten::kUnfinished); });
  if (loop) {
    return Failure{std::make_exception_ptr(
        ExportError(refusal_at(trace, *loop,
                               fmt::format("a step of this loop could not be recorded, as it "
                                           "raised {}. If the example takes few "
                                           "steps of it, give one that takes more.",
                                           trace.error->what()))
                        .message))};
  }
  if (ask_for_plainer_numbers(bench.next_plan)) return Retry{bench.next_plan};
  return Failure{std::make_exception_ptr(*trace.error)};
}

// The example may be too short for the step that is to repeat.
void trace_more_steps(Workbench& bench, Path& path) {
  const ProbeMaker& probes = bench.probes;
  for (const int64_t factor : {2, 5, 32}) {
    for (const std::string& axis : probes.free_axes()) {
      const int64_t size = std::max<int64_t>(probes.example_sizes().at(axis), 2) * factor;
      for (const AxisSizes& sizes : probes.moving(probes.example_sizes(), axis, size)) {
        if (!probes.is_allowed(sizes) || bench.needs_other_plan()) continue;
        if (std::optional<Trace> trace = bench.try_trace({sizes})) {
          path = {*std::move(trace), {sizes}};
          return;
        }
      }
    }
  }
}

Outcome finish(Workbench& bench, Path& path, Resolution resolution) {
  Compiled compiled = bench.compile(std::move(resolution.lowered), path.trace);
  Verification verified;
  bench.shortcuts = Shortcuts::None;
  if (bench.options.verify) verified = verify(bench, path, resolution, compiled);
  if (bench.needs_other_plan()) return Retry{bench.next_plan};
  for (const std::string& axis : verified.must_not_be_empty) {
    report_verdict(bench.report,
                   require_range(path.trace, bench.options.inputs, axis, 1, SizeSet::kNoEnd), {},
                   Verdict::Limit);
  }
  if (!verified.must_not_be_empty.empty()) compiled = bench.compile(bench.lower(path), path.trace);
  report_pinned_axes(resolution.required, bench.report);
  const Comparer comparer = bench.comparer(compiled);
  return Exported{std::move(compiled.model),        bench.options.opset, compiled.result_count,
                  std::move(bench.report),          std::move(verified), comparer,
                  std::move(compiled.initial_state)};
}

// Written out, a loop needs no traced counter, and its steps need not be alike.
TracePlan with_fewer_loops(const TracePlan& plan) {
  return {.whole = plan.whole,
          .rolling = plan.rolling == Rolling::All ? Rolling::Needed : Rolling::None};
}

Outcome resolve_and_finish(Workbench& bench) {
  Path path{bench.trace(bench.probes.example()), bench.probes.example()};
  if (bench.needs_other_plan()) return Retry{bench.next_plan};
  if (path.trace.error && path.trace.has_rolled_loops) trace_more_steps(bench, path);
  if (bench.needs_other_plan()) return Retry{bench.next_plan};
  if (path.trace.error) return after_error_on_example(bench, path.trace);
  if (path.trace.results.empty()) fail("forward returns no tensor, so there is nothing to export");
  const auto has_if = [&] {
    return find_node(path.trace.model->graph(),
                     [](const Node& x) { return x.attributes.has(kElseAxes); });
  };
  try {
    std::variant<Resolution, Refusal> resolved = resolve(bench, path);
    if (const Refusal* refusal = std::get_if<Refusal>(&resolved))
      return after_refusal(bench, *refusal);
    if (bench.needs_other_plan()) return Retry{bench.next_plan};
    return finish(bench, path, std::get<Resolution>(std::move(resolved)));
  } catch (const ExportError&) {
    // A translation may need a constant where a join or a followed number gives it none.
    TracePlan plan = bench.next_plan;
    if (!bench.needs_other_plan() && plan.joins_sides && has_if()) {
      plan.joins_sides = false;
    } else if (!bench.needs_other_plan() && !plan.followed.empty()) {
      ask_for_plainer_numbers(plan);
    }
    if (plan == bench.plan) return Failure{std::current_exception()};
    return Retry{plan, bench.needs_other_plan() ? nullptr : std::current_exception()};
  }
}

Outcome attempt(Workbench& bench) {
  try {
    return resolve_and_finish(bench);
  } catch (const ExportError&) {
    return Failure{std::current_exception()};
  }
}

// An output's axis that is broadcast from an input's differs from it only where that is 1. The
// caller says that it does not, which stands unless a trial shows otherwise.
bool is_as_declared(const Exported& exported, size_t output, int64_t axis, const Dim& declared) {
  const Graph& graph = exported.model->graph();
  const Atom* atom = graph.outputs()[output].dim(axis).atom();
  if (!atom || atom->kind != Atom::Kind::Broadcast || !std::ranges::count(atom->operands, declared))
    return false;
  return std::ranges::all_of(exported.verification.trials, [&](const Trial& trial) {
    for (size_t i = 0; i < trial.inputs.size() && !trial.wanted.empty(); ++i) {
      const Shape& shape = graph.inputs()[i].shape();
      const auto found = std::ranges::find(shape, declared);
      if (found != shape.end())
        return trial.inputs[i].size(found - shape.begin()) == trial.wanted[output].size(axis);
    }
    return true;
  });
}

}  // namespace

Exported export_program(Program& program, const AtenTensors& example,
                        const std::vector<AtenTensors>& verify_inputs, const ExportOptions& options,
                        Extensions extensions) {
  if (options.opset < kOldestOpset || options.opset > kNewestOpset) {
    fail("opset_version is {}, and must be from {} to {}", options.opset, kOldestOpset,
         kNewestOpset);
  }
  if (!options.target.empty()) {
    const Target target = Target::named(options.target);
    if (options.opset > target.newest_opset()) {
      fail("opset_version is {}, and {} takes none above {}", options.opset, target.title(),
           target.newest_opset());
    }
  }
  extensions.observed_types = observe_result_types;
  const ProbeMaker probes(options.inputs, example, verify_inputs, options.axis_rules);
  TracePlan plan;
  std::exception_ptr first_error;
  for (int attempts = 0; attempts < kMostAttempts; ++attempts) {
    Workbench bench(program, options, extensions, probes, plan);
    Outcome outcome = attempt(bench);
    if (Exported* exported = std::get_if<Exported>(&outcome)) {
      if (options.names_custom_nodes) name_custom_nodes(*exported->model, options.name_call);
      finish_report(*exported->model, exported->report, options);
      if (!options.target.empty())
        exported->report.fused = target_operators(*spelled(*exported->model, options.opset));
      return std::move(*exported);
    }
    // Those joins were guessed, so they are the first to give up.
    if (const Retry* retry = std::get_if<Retry>(&outcome);
        bench.has_turned_together && (!retry || !retry->plan.joins_sides)) {
      plan.turns_together = false;
      continue;
    }
    if (const Failure* failure = std::get_if<Failure>(&outcome)) {
      if (!bench.has_rolled) std::rethrow_exception(first_error ? first_error : failure->error);
      outcome = Retry{with_fewer_loops(plan), failure->error};
    }
    Retry& retry = std::get<Retry>(outcome);
    if (!first_error) first_error = retry.error;
    // Its body alone may have needed plain sizes, as the launch of a Triton kernel does.
    if (retry.plan.whole != plan.whole && plan.plain_sizes)
      retry.plan = {.whole = retry.plan.whole, .rolling = plan.rolling};
    plan = std::move(retry.plan);
  }
  if (first_error) std::rethrow_exception(first_error);
  fail("The model was traced in {} ways, and each showed a need for another.", kMostAttempts);
}

std::unique_ptr<Model> spelled(const Model& model, int opset) {
  std::unique_ptr<Model> copy = copy_of(model);
  spell_for_opset(*copy, opset);
  return copy;
}

std::map<std::string, int> target_operators(const Model& spelled) {
  constexpr std::string_view kDomain = "com.microsoft::";
  std::map<std::string, int> counts;
  walk(spelled.graph(), [&](const Node& node) {
    if (node.op().starts_with(kDomain)) ++counts[node.op().substr(kDomain.size())];
  });
  return counts;
}

void name_outputs(Exported& exported, Strings names, const std::vector<AxisNames>& axes) {
  Model& model = *exported.model;
  const Values& inputs = model.graph().inputs();
  const Values& outputs = model.graph().outputs();
  const size_t states = outputs.size() - exported.result_count;
  for (size_t i = inputs.size() - states; i < inputs.size(); ++i)
    names.push_back(inputs[i].name() + ".next");
  model.output_names = std::move(names);

  // A name may stand for one size only, so the first size to be given it keeps it.
  std::map<std::string, Dim> meanings;
  for (const Value input : inputs) {
    for (const Dim& dim : input.shape()) meanings.emplace(to_string(dim), dim);
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!outputs[i].type().has_shape) continue;
    Type type = outputs[i].type();
    for (const auto& [index, name] : axes[i]) {
      Dim& dim = type.shape.at(index);
      if (dim.is_constant() && std::ranges::count(inputs, outputs[i])) {
        fail(
            "dynamic_axes names the output '{}', which is the input '{}' passed through. Name "
            "that input, or else its axis {} stays {}.",
            model.output_names[i], outputs[i].name(), index, dim.constant_term());
      }
      if (const auto meaning = meanings.find(name);
          meaning != meanings.end() && is_as_declared(exported, i, index, meaning->second))
        dim = meaning->second;
      const bool is_named = dim.is_constant() || (dim.symbol() && dim.symbol()->from_input);
      if (!is_named && meanings.emplace(name, dim).first->second == dim)
        dim = model.dims.named(name);
    }
    if (outputs[i].producer()) outputs[i].set_type(std::move(type));
  }
}

void rename_weights(Exported& exported, const std::map<std::string, std::string>& names) {
  if (names.empty()) return;
  std::unordered_set<Value> seen;
  walk(exported.model->graph(), [&](const Node& node) {
    for (const Value input : node.inputs()) {
      if (!input || !input.constant() || !seen.insert(input).second) continue;
      if (const auto name = names.find(input.name()); name != names.end())
        input.set_name(name->second);
    }
  });
}

}  // namespace symport
