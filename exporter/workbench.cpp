#include "exporter/workbench.h"

#include "exporter/precision.h"
#include "exporter/repair/result_types.h"
#include "exporter/state.h"
#include "passes/aten/mutation.h"

namespace symport {

void Workbench::begin_step(const std::string& name) const {
  program.checkpoint();
  if (options.progress) options.progress(name);
}

Trace Workbench::record(const Probe& probe, Steering steering) {
  begin_step("tracing on " + probes.describe(probe));
  steering.seed = probe.seed;
  steering.keeps_whole = [this](const std::string& key) {
    if (whole_.contains(key) || (extensions_.has_symbolic && extensions_.has_symbolic(key)))
      return true;
    const auto next = extensions_.registry->entries().lower_bound(key);
    return next != extensions_.registry->entries().end() &&
           (next->first == key || next->first.starts_with(key + "."));
  };
  const bool is_forced = !steering.forced.empty();
  if (is_forced) steering.most_values = 20 * longest_trace_ + 400'000;
  Trace result = symport::trace(program, probes.inputs(probe), steering);
  if (!is_forced) longest_trace_ = std::max(longest_trace_, result.model->value_count());
  for (const HiddenAccess& access : result.hidden) {
    if (!access.function.empty()) throw BodyIsNotEnough{access.function};
  }
  if (!result.hidden.empty()) {
    // What shows only in the results has no line of its own.
    Location& place = result.hidden.front().location;
    if (place.file.empty() && !result.escapes.empty())
      place = result.escapes.back().node->origin->location;
    fail(
        "{}: a tensor used here was filled behind PyTorch's back, by an extension, through NumPy "
        "or through its storage, and a trace does not see that. Wrap the function that fills it: "
        "`function = symport.opaque(function)`. It then becomes one custom node.",
        to_string(result.hidden.front().location));
  }
  if (result.raised) return result;
  remove_mutation(result.model->graph());
  drop_caches(result);
  return result;
}

Trace Workbench::trace(const Probe& probe, const Forced& forced, bool diagnose) {
  return record(probe, {.forced = forced, .diagnose = diagnose});
}

std::optional<Trace> Workbench::try_route(const Probe& probe, const std::vector<bool>& answers) {
  Trace result = record(probe, {.route = answers});
  return result.raised ? std::nullopt : std::optional(std::move(result));
}

std::optional<Trace> Workbench::try_trace(const Probe& probe, const Forced& forced) {
  try {
    Trace result = trace(probe, forced);
    if (!result.raised) return result;
  } catch (const ProgramError&) {
    // These inputs are outside what the model takes, which is an answer too.
  }
  return std::nullopt;
}

AtenTensors Workbench::run_eager(const Probe& probe) {
  begin_step("running PyTorch on " + probes.describe(probe));
  AtenTensors inputs;
  for (const at::Tensor& input : probes.inputs(probe)) inputs.push_back(input.detach().clone());
  return program.run(inputs, probe.seed);
}

Lowered Workbench::lower(Path& path) {
  begin_step("translating");
  LoweringHooks hooks = extensions_.hooks;
  hooks.observed_types = [&](const Call& call, const std::vector<Claim>& claims, DimTable& dims) {
    return observe_result_types(*this, path, call, claims, dims);
  };
  hooks.checkpoint = [this] { program.checkpoint(); };
  return symport::lower(*path.trace.model, options, *extensions_.registry, hooks);
}

Compiled Workbench::settle(Lowered lowered, const Trace& trace) const {
  Compiled compiled;
  compiled.result_count = trace.results.size();
  compiled.initial_state = settle_state(lowered, trace, options.state_as_io);
  compiled.model = std::move(lowered.model);
  erase_dead_nodes(compiled.model->graph());
  compiled.coarsest_float = coarser(coarsest_float(*compiled.model), lowered.coarsest_inside);
  return compiled;
}

Compiled Workbench::compile(Lowered lowered, const Trace& trace) const {
  begin_step("optimizing");
  const bool has_checks = lowered.has_checks;
  Compiled compiled = settle(std::move(lowered), trace);
  Model& model = *compiled.model;
  if (options.optimize) optimize(model, options.opset, options.fold_weights);
  if (has_checks) tie_checks(model);
  legalize(model, options.opset);
  if (compiled.coarsest_float == DType::Float64 &&
      model.metadata.contains("symport.reduced_precision")) {
    compiled.coarsest_float = DType::Float32;
  }
  return compiled;
}

AtenTensors Workbench::interpret(const Compiled& compiled, AtenTensors inputs,
                                 const Observer& observer) const {
  begin_step("running the graph");
  const Observer interruptible = [&](Value value, at::Tensor& tensor) {
    program.checkpoint();
    if (observer) observer(value, tensor);
  };
  inputs.insert(inputs.end(), compiled.initial_state.begin(), compiled.initial_state.end());
  AtenTensors outputs =
      symport::interpret(compiled.model->graph(), as_stored(inputs), interruptible);
  outputs.resize(compiled.result_count);
  return outputs;
}

void Workbench::refuse(const Trace& trace, const Node& node, const std::string& reason) {
  if (const std::string function = trace.function_of(node); !function.empty()) {
    throw BodyIsNotEnough{function};
  }
  if (!node.origin) fail("{}", reason);
  fail("{}: {}", to_string(node.origin->location), reason);
}

}  // namespace symport
