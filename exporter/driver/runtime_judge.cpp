#include "exporter/driver/runtime_judge.h"

#include <cstdlib>
#include <unordered_set>

#include "exporter/verify/fixed_draws.h"
#include "ir/copy.h"
#include "ir/custom_format.h"
#include "passes/onnx/targets/target.h"

namespace symport {
namespace {

using Kind = RuntimeAnswer::Kind;
namespace fs = std::filesystem;

// Only its owner can read it, as it will hold weights.
fs::path make_private_folder() {
  std::string name = fs::temp_directory_path() / "symport-XXXXXX";
  if (!mkdtemp(name.data()))
    throw fs::filesystem_error("cannot make a folder", name, {errno, std::generic_category()});
  return name;
}

// Keeps the first nodes, and gives what they leave to the rest.
void cut_after(Model& model, size_t count) {
  const std::vector<Node*> nodes = model.graph().nodes();
  std::unordered_set<const Node*> kept;
  for (size_t i = 0; i < count; ++i) {
    kept.insert(nodes[i]);
    for (Graph* body : nodes[i]->subgraphs()) walk(*body, [&](const Node& x) { kept.insert(&x); });
  }
  Values live;
  model.output_names.clear();
  model.caches.clear();
  for (size_t i = 0; i < count; ++i) {
    for (const Value value : nodes[i]->outputs()) {
      const auto is_later = [&](const Use& use) { return !kept.contains(use.node); };
      // tract holds sizes as formulas, and cannot give them out.
      if (value.as_dims() && is_for(model, Target::Runtime::Tract)) continue;
      if (!value.type().is_known_tensor() || std::ranges::none_of(value.uses(), is_later)) continue;
      model.output_names.push_back(fmt::format("symport.cut.{}", live.size()));
      live.push_back(value);
    }
  }
  model.graph().set_outputs(live);
  erase_dead_nodes(model.graph());
}

}  // namespace

RuntimeJudge::RuntimeJudge(const Exported& exported, const Runtime& runtime,
                           const ExportOptions& options, std::function<void()> checkpoint)
    : exported_(exported),
      runtime_(runtime),
      options_(options),
      checkpoint_(std::move(checkpoint)),
      draws_(draws_random_numbers(*exported.model)) {
  std::unordered_set<Value> weights;
  walk(exported.model->graph(), [&](const Node& node) {
    for (const Value input : node.inputs()) {
      if (input && input.constant() && weights.insert(input).second)
        weight_bytes_ += input.constant()->byte_size();
    }
    if (node.is_standard() || node.attributes.has(custom_format::kWrittenAs)) return;
    // With a library that has them, a failure to load is the file's or the library's.
    if (runtime.has_custom_kernels && !node.op().starts_with(custom_format::kDomain)) return;
    is_standard_ = false;
    if (node.op().starts_with("com.microsoft") || node.op().starts_with("ai.onnx")) return;
    is_stock_ = false;
    if (!node.op().starts_with(custom_format::kDomain)) add_line(foreign_, node.op());
  });
}

RuntimeJudge::~RuntimeJudge() {
  std::error_code ignored;
  if (!folder_.empty()) fs::remove_all(folder_, ignored);
}

std::vector<RuntimeAnswer> RuntimeJudge::run(const Model& model,
                                             const std::vector<AtenTensors>& inputs,
                                             const std::optional<fs::path>& file) {
  std::optional<StagedModel> written;
  if (!file) {
    if (folder_.empty()) folder_ = make_private_folder();
    written.emplace(*spelled(model, exported_.opset), folder_ / "model.onnx",
                    WriteOptions{.external_data = {}, .checkpoint = checkpoint_});
  }
  return runtime_.run(file ? *file : *written->path(), inputs, is_stock_, weight_bytes_);
}

std::vector<RuntimeAnswer> RuntimeJudge::run_trials(const Model& model,
                                                    const std::vector<size_t>& trials,
                                                    const std::optional<fs::path>& file) {
  std::vector<AtenTensors> inputs;
  for (const size_t trial : trials) inputs.push_back(exported_.verification.trials[trial].inputs);
  return run(model, inputs, file);
}

std::unique_ptr<Model> RuntimeJudge::with_fixed_draws(const Model& model) const {
  std::unique_ptr<Model> copy = copy_of(model);
  if (!draws_) return copy;
  fix_draws(*copy);
  legalize(*copy, exported_.opset);
  return copy;
}

Comparison RuntimeJudge::compare(size_t index, AtenTensors got) {
  constexpr int kMostUnits = 8;
  const Trial& trial = exported_.verification.trials[index];
  got.resize(exported_.result_count);
  if (trial.is_deferred) return exported_.comparer.compare(got, trial.wanted, Strictness::Outputs);
  std::optional<Comparison> direct;
  if (!draws_ && !trial.wanted.empty()) {
    direct = exported_.comparer.compare(got, trial.wanted, Strictness::File);
    if (direct->agrees || options_.tolerance) return *direct;
  }
  if (!reference_) reference_ = with_fixed_draws(*exported_.model);
  RoundingBound& bound = bounds_
                             .try_emplace(index, *reference_, trial.inputs, exported_.comparer,
                                          kMostUnits, checkpoint_)
                             .first->second;
  Comparison bounded =
      bound.compare(without_random(std::move(got), *reference_, exported_.verification.draws));
  if (direct) std::tie(bounded.error, bounded.detail) = std::pair(direct->error, direct->detail);
  return bounded;
}

std::vector<RuntimeResult> RuntimeJudge::judge(const Model& model,
                                               const std::vector<size_t>& trials,
                                               const std::optional<fs::path>& file) {
  std::vector<RuntimeAnswer> answers = run_trials(model, trials, file);
  if (draws_) {
    std::vector<RuntimeAnswer> fixed = run_trials(*with_fixed_draws(model), trials, {});
    for (size_t i = 0; i < answers.size(); ++i) {
      if (answers[i].kind == Kind::Outputs) answers[i] = std::move(fixed[i]);
    }
  }
  std::vector<RuntimeResult> results;
  for (size_t i = 0; i < answers.size(); ++i) {
    const auto& [kind, outputs, message] = answers[i];
    results.push_back({kind, kind == Kind::Outputs ? compare(trials[i], outputs)
                                                   : Comparison{false, INFINITY, message, true}});
  }
  return results;
}

bool RuntimeJudge::diverges_at(const Model& model, size_t count, size_t trial) {
  std::unique_ptr<Model> head = copy_of(model);
  cut_after(*head, count);
  if (head->output_names.empty()) return false;
  head = with_fixed_draws(*head);
  const RuntimeAnswer answer = run_trials(*head, {trial}, {}).front();
  const AtenTensors wanted = interpret(head->graph(), exported_.verification.trials[trial].inputs);
  return answer.kind != Kind::Outputs ||
         !exported_.comparer.compare(answer.outputs, wanted, Strictness::File).agrees;
}

const Node* RuntimeJudge::first_divergent(const Model& model, size_t trial) {
  const std::vector<Node*> nodes = model.graph().nodes();
  size_t right = 0;
  size_t wrong = nodes.size();
  while (right + 1 < wrong) {
    const size_t middle = (right + wrong) / 2;
    (diverges_at(model, middle, trial) ? wrong : right) = middle;
  }
  return wrong == 0 ? nullptr : nodes[wrong - 1];
}

}  // namespace symport
