#include "exporter/verify/workbench.h"

#include "exporter/lowering/checks.h"
#include "exporter/trace/difference.h"
#include "exporter/trace/precision.h"
#include "exporter/verify/compiled.h"
#include "exporter/verify/state.h"
#include "exporter/verify/vector_signs.h"
#include "ir/well_formed.h"
#include "passes/aten/mutation.h"
#include "passes/aten/vocabulary.h"
#include "passes/onnx/flatten_branches.h"
#include "passes/onnx/targets/target.h"

namespace symport {

namespace {

// For one set of inputs. Each further one is made with more knowledge of the model's loops.
constexpr int kMostTraces = 500;
// In TracePlan::whole: PyTorch's own kernels must choose them.
constexpr const char* kVectors = "singular vectors and eigenvectors";

bool writes_after_reshape(const Model& model) {
  bool has_reshape = false;
  return find_node(model.graph(), [&](const Node& node) {
    has_reshape = has_reshape || may_view_or_copy(node);
    return has_reshape && node.attributes.has(aten::kWrites);
  });
}

}  // namespace

Forced Path::route() const {
  Forced forced{.unrolls = trace.is_unrolled};
  for (const Escape& escape : trace.escapes) {
    if (escape.is_branch()) forced.first.push_back(escape.answer());
  }
  return forced;
}

void Workbench::begin_step(const std::string& name) const {
  program.checkpoint();
  if (options.progress) options.progress(name);
}

void Workbench::note_hidden_writes(const Trace& trace) {
  for (const HiddenWrite& write : trace.hidden) {
    if (!write.function.empty()) return void(next_plan.whole.insert(write.function));
  }
  if (trace.hidden.empty()) return;
  // What shows only in the results has no line of its own.
  Site site = trace.hidden.front().site;
  if (site.location->file.empty() && !trace.escapes.empty()) site = trace.escapes.back().site;
  fail(
      "{}: a tensor used here was filled behind PyTorch's back, by an extension, through NumPy or "
      "through its storage, and a trace does not see that. Wrap the function that fills it: "
      "`function = symport.opaque(function)`. It then becomes one custom node.",
      to_string(*site.location));
}

// One way through the branches is tried once.
void Workbench::settle_signs(Trace& trace, Steering steering) {
  if (plan.whole.contains(kVectors) || !allow_any_signs(trace.model->graph())) return;
  std::vector<bool> answers;
  for (const Escape& escape : trace.escapes) {
    if (escape.is_branch()) answers.push_back(escape.answer());
  }
  if (!routes_with_any_signs_.insert(answers).second) return;
  steering.shortcuts = Shortcuts::None;
  steering.diagnose = false;
  if (depends_on_signs([&] { return symport::trace(program, trace.tensors->inputs, steering); }))
    next_plan.whole.insert(kVectors);
}

Trace Workbench::trace(const Probe& probe, const Forced& forced, bool diagnose) {
  begin_step("tracing on " + probes.describe(probe));
  Steering steering{.plan = plan, .forced = forced, .seed = probe.seed, .diagnose = diagnose};
  steering.keeps_whole = [this](const std::string& key) {
    if (plan.whole.contains(key) || (extensions_.has_symbolic && extensions_.has_symbolic(key)))
      return true;
    const auto next = extensions_.registry->entries().lower_bound(key);
    return next != extensions_.registry->entries().end() &&
           (next->first == key || next->first.starts_with(key + "."));
  };
  if (first_length_ > 0) steering.most_values = 20 * first_length_ + 200'000;
  if (!diagnose) steering.shortcuts = shortcuts;
  steering.has_rolled = &has_rolled;
  Trace result = symport::trace(program, probes.inputs(probe), steering);
  // A lesson voids the traces before it, unless there are none.
  const auto is_void = [&] {
    return result.fewer_shortcuts || result.loop_stop == LoopStop::Retrace ||
           (result.loop_stop == LoopStop::Lesson && first_length_ == 0);
  };
  for (int traces = 1; is_void() && traces < kMostTraces; ++traces) {
    program.checkpoint();
    if (result.fewer_shortcuts) steering.shortcuts = shortcuts = *result.fewer_shortcuts;
    result = symport::trace(program, probes.inputs(probe), steering);
  }
  if (is_void()) result.is_rejected = false;
  if (result.loop_stop == LoopStop::Lesson) ++next_plan.loop_lessons;
  if (first_length_ == 0) first_length_ = result.model->value_count() + 1;
  next_plan.plain_arguments.merge(result.lost_arguments);
  if (!needs_other_plan()) note_hidden_writes(result);
  if (result.error || needs_other_plan()) return result;
  result.writes_after_reshape = writes_after_reshape(*result.model);
  remove_mutation(result.model->graph());
  drop_caches(result);
  settle_signs(result, steering);
  return result;
}

std::optional<Trace> Workbench::try_trace(const Probe& probe, const Forced& forced) {
  Trace result = trace(probe, forced);
  return result.error || needs_other_plan() ? std::nullopt : std::optional(std::move(result));
}

bool Workbench::learn_of_loop(const Site& site, LoopSign sign) {
  if (plan.rolling == Rolling::None || !program.learn_of_loop(site.instruction, sign)) return false;
  ++next_plan.loop_lessons;
  return true;
}

AtenTensors Workbench::run_eager(const Probe& probe) {
  begin_step("running PyTorch on " + probes.describe(probe));
  const auto run = [&] {
    AtenTensors inputs;
    for (const at::Tensor& input : probes.inputs(probe)) inputs.push_back(input.detach().clone());
    return program.run(inputs, probe.seed);
  };
  AtenTensors results = run();
  if (routes_with_any_signs_.empty() || !depends_on_null_vectors(run, results)) return results;
  if (probe.values == Probe::Values::Same && !probe.planted) {
    next_plan.whole.insert(kVectors);
    return results;
  }
  throw ProgramError("a singular matrix leaves the results open", nullptr);
}

bool Workbench::eager_raises(const Probe& probe) {
  try {
    run_eager(probe);
    return false;
  } catch (const ProgramError&) {
    return true;
  }
}

Comparer Workbench::comparer(const Compiled& compiled) const {
  return {options.tolerance, compiled.coarsest_float};
}

Lowered Workbench::lower(Path& path, const AxisSizes& fixed_axes) {
  begin_step("translating");
  expect_well_formed(*path.trace.model, "tracing");
  LoweringHooks hooks = extensions_.hooks;
  hooks.observed_types = [&](const Call& call, const std::vector<Claim>& claims, DimTable& dims) {
    return extensions_.observed_types(*this, path, call, claims, dims);
  };
  hooks.checkpoint = [this] { program.checkpoint(); };
  hooks.fixed_axes = fixed_axes;
  hooks.irregular = plan.irregular;
  hooks.positive_axes = plan.positive_axes;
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
  model.caches = options.caches;
  if (!options.target.empty()) Target::named(options.target).assign_to(model);
  if (options.optimize) optimize(model, options.opset, options.fold_weights);
  tie_checks(model, has_checks, shared_labels(options.inputs));
  legalize(model, options.opset);
  flatten_branches(model);
  expect_well_formed(model, "optimizing");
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

bool survives_empty_tensors(const Trace& trace) {
  // embedding_bag crashes where it has indices and no bag.
  const auto is_fragile = [](const Node& node) {
    return (node.op().starts_with("aten::_") && !node.op().ends_with("__")) ||
           node.is("aten::embedding_bag");
  };
  return !trace.has_functions && !find_node(trace.model->graph(), is_fragile);
}

}  // namespace symport
