#include "exporter/driver/lower_precision.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "exporter/driver/runtime_judge.h"
#include "exporter/precision/loss.h"
#include "exporter/precision/narrowing.h"
#include "exporter/precision/storage.h"
#include "exporter/verify/fixed_draws.h"
#include "ir/copy.h"
#include "passes/onnx/legalize/compositions.h"
#include "passes/onnx/targets/target.h"

namespace symport {
namespace {

using namespace precision;
using Quantization = Precision::Quantization;
using Widths = std::vector<Width>;  // for each layer

// Each costs a file and a run. With more layers, neighbours are judged together.
constexpr size_t kMostLayerGroups = 24;

struct Budget {
  double max_kl, min_cosine;
};

Budget budget_of(const Precision& precision) {
  const Budget usual = precision.quantization == Quantization::Int4         ? Budget{0.3, 0.9}
                       : precision.quantization == Quantization::Int8Static ? Budget{0.05, 0.98}
                       : precision.quantization == Quantization::Int8       ? Budget{0.02, 0.995}
                       : precision.floats == DType::BFloat16                ? Budget{0.01, 0.999}
                                                                            : Budget{0.001, 0.9995};
  return {precision.max_kl.value_or(usual.max_kl), precision.min_cosine.value_or(usual.min_cosine)};
}

struct Candidate {
  std::unique_ptr<Model> model;
  Widths widths;  // as they came out
  Strings overflowing;
  std::vector<Report::Loss> losses = {};
  double share = 0;  // of the budget
};

class PrecisionSearch {
 public:
  PrecisionSearch(const Exported& exported, const Precision& precision,
                  std::vector<AtenTensors> samples, const Runtime& runtime,
                  const ExportOptions& options, const WriteOptions& writing)
      : exported_(exported),
        precision_(precision),
        budget_(budget_of(precision)),
        samples_(std::move(samples)),
        options_(options),
        checkpoint_(writing.checkpoint ? writing.checkpoint : [] {}),
        judge_(exported, runtime, options, writing.checkpoint),
        layers_(find_layers(*exported.model)) {
    if (layers_.empty()) {
      fail(
          "dtype and quantize lower the float32 weights of products, convolutions and embeddings, "
          "and the model has none of {} elements or more. If its weights have another type, call "
          "float() on it first. If they are all smaller, leave the option out.",
          kFewestElements);
    }
    if (draws_random_numbers(*exported.model)) {
      fail(
          "the model draws random numbers, so what a lower precision loses cannot be measured. "
          "Take them as an input, or export the part before them.");
    }
    begin_step("running the samples in float32");
    survey_ = survey(*exported.model, samples_, checkpoint_);
  }

  Candidate run() {
    const Widths asked(layers_.size(), asked_width());
    Candidate best = measured(asked);
    if (best.share <= 1) return best;
    const std::vector<std::vector<size_t>> groups = groups_by_gain(best.share);
    for (Width wider = next_after(asked_width());; wider = Width::Full) {
      const auto with_first = [&](size_t count) {
        Widths widths = asked;
        for (const size_t layer : groups | std::views::take(count) | std::views::join)
          widths[layer] = wider;
        return measured(widths);
      };
      if (groups.empty()) refuse(best);
      best = with_first(groups.size());
      if (best.share > 1 && wider == Width::Full) refuse(best);
      if (best.share > 1) continue;
      for (size_t few = 0, enough = groups.size(); few + 1 < enough;) {
        const size_t middle = (few + enough) / 2;
        Candidate other = with_first(middle);
        (other.share <= 1 ? enough : few) = middle;
        if (other.share <= 1) best = std::move(other);
      }
      return best;
    }
  }

  // The float32 file answered on these, at other sizes than the samples have.
  void require_answers(const Model& model, const std::optional<std::filesystem::path>& file) {
    std::vector<AtenTensors> inputs;
    for (const Trial& trial : exported_.verification.trials) {
      if (trial.emptied.empty()) inputs.push_back(trial.inputs);
    }
    if (!inputs.empty()) answers(model, inputs, file);
  }

  void describe(const Candidate& chosen, Report& report) const {
    std::map<Width, int64_t> counts;
    for (size_t i = 0; i < layers_.size(); ++i) {
      counts[chosen.widths[i]] += layers_[i].count();
      const std::string name = layers_[i].name();
      const bool overflows = std::ranges::count(chosen.overflowing, name);
      if (overflows)
        add_line(report.kept_wider, name + " computes in float32, as it would overflow");
      if (chosen.widths[i] != asked_width() && !(overflows && asked_width() == Width::Half))
        add_line(report.kept_wider, fmt::format("{} is {}", name, width_name(chosen.widths[i])));
    }
    Strings shares;
    for (const auto& [width, count] : counts) {
      shares.push_back(fmt::format(
          "{:.3g}% {}", 100.0 * static_cast<double>(count) / static_cast<double>(total()),
          width_name(width)));
    }
    report.losses = chosen.losses;
    report.precision =
        fmt::format("The layers' weights are {}. Against float32 on {} sample{}, {}. {}",
                    fmt::join(shares, ", "), samples_.size(), samples_.size() == 1 ? "" : "s",
                    losses_in_words(chosen), budget_in_words(chosen));
  }

 private:
  void begin_step(const std::string& name) const {
    if (options_.progress) options_.progress(name);
  }

  int64_t total() const {
    return std::accumulate(layers_.begin(), layers_.end(), int64_t{0},
                           [](int64_t sum, const Layer& x) { return sum + x.count(); });
  }

  Width asked_width() const {
    if (precision_.quantization == Quantization::None) return Width::Half;
    return precision_.quantization == Quantization::Int4 ? Width::Int4 : Width::Int8;
  }

  Width next_after(Width width) const {
    if (width == Width::Int4) return Width::Int8;
    return width == Width::Int8 && precision_.floats != DType::Float32 ? Width::Half : Width::Full;
  }

  std::string width_name(Width width) const {
    if (width < Width::Half) return width == Width::Int4 ? "int4" : "int8";
    return std::string(name_of(width == Width::Half ? precision_.floats : DType::Float32));
  }

  // It widens what has no form of that width.
  std::optional<Storage> storage_for(const Layer& layer, Width& width, const Sights& sights) const {
    const bool has_blocks = precision_.quantization == Quantization::Int4 ||
                            is_for(*exported_.model, Target::Runtime::OnnxRuntime);
    for (; width < Width::Half; width = next_after(width)) {
      std::vector<Storage> ways{Storage::Blocks4};
      if (width == Width::Int8) ways = {Storage::Channels};
      if (width == Width::Int8 && has_blocks) ways = {Storage::Blocks8, Storage::Channels};
      if (precision_.quantization == Quantization::Int8Static) ways = {Storage::Grids};
      for (const Storage way : ways) {
        if (suits(layer, way, sights)) return way;
      }
    }
    const bool is_bfloat16 = width == Width::Half && precision_.floats == DType::BFloat16;
    return is_bfloat16 ? std::optional(Storage::BFloat16) : std::nullopt;
  }

  Candidate built(Widths widths) {
    Candidate made{copy_of(*exported_.model), std::move(widths), {}};
    const Sights sights = sights_of(*made.model, survey_);
    const std::vector<Layer> layers = find_layers(*made.model);
    std::vector<std::optional<Storage>> storages;
    std::vector<const Layer*> narrowed;
    for (size_t i = 0; i < layers.size(); ++i) {
      storages.push_back(storage_for(layers[i], made.widths[i], sights));
      if (made.widths[i] != Width::Full) narrowed.push_back(&layers[i]);
    }
    if (precision_.floats == DType::Float16) {
      const std::vector<const Node*> overflowing = narrow(*made.model, narrowed, sights);
      for (size_t i = 0; i < layers.size(); ++i) {
        for (const Layer::User& user : layers[i].users) {
          if (std::ranges::count(overflowing, user.node))
            made.overflowing.push_back(layers[i].name());
          if (!storages[i] && user.node->output().dtype() == DType::Float32)
            made.widths[i] = Width::Full;
        }
      }
    }
    store(*made.model, layers, storages, sights, rounded_);
    return made;
  }

  std::vector<AtenTensors> fitted_to(const Model& model, std::vector<AtenTensors> inputs) const {
    for (AtenTensors& tensors : inputs) {
      for (size_t i = 0; i < tensors.size(); ++i)
        tensors[i] = tensors[i].to(to_scalar_type(model.graph().inputs()[i].dtype()));
    }
    return inputs;
  }

  std::vector<AtenTensors> answers(const Model& model, const std::vector<AtenTensors>& inputs,
                                   const std::optional<std::filesystem::path>& file = {}) {
    std::vector<AtenTensors> outputs;
    for (RuntimeAnswer& answer : judge_.run(model, fitted_to(model, inputs), file)) {
      if (answer.kind != RuntimeAnswer::Kind::Outputs) {
        throw Mismatch(fmt::format("In {}, the file does not run: {}. Nothing was written.",
                                   width_name(asked_width()), answer.message));
      }
      outputs.push_back(std::move(answer.outputs));
    }
    return outputs;
  }

  Candidate measured(const Widths& widths) {
    begin_step(
        fmt::format("measuring the loss in {}, try {}", width_name(asked_width()), ++tries_));
    Candidate candidate = built(widths);
    Model& model = *candidate.model;
    const auto consider = [&](const std::vector<AtenTensors>& got) {
      Strings names = model.output_names;
      names.resize(exported_.result_count - model.caches.size());
      std::vector<Report::Loss> found = losses(names, got, survey_.outputs);
      const double share = share_of_budget(found, budget_.max_kl, budget_.min_cosine);
      if (share >= candidate.share)
        std::tie(candidate.losses, candidate.share) = std::pair(found, share);
    };
    if (precision_.floats == DType::Float16 && precision_.quantization == Quantization::None) {
      std::vector<AtenTensors> got;
      for (const AtenTensors& sample : fitted_to(model, samples_))
        got.push_back(run_with_rounding(model, sample, checkpoint_));
      consider(got);
    }
    legal::make_legal(model, exported_.opset);
    consider(answers(model, samples_));
    return candidate;
  }

  // Those that gain most for their size when they alone are float32, up to half of all weights.
  std::vector<std::vector<size_t>> groups_by_gain(double share) {
    std::vector<std::vector<size_t>> groups(std::min(layers_.size(), kMostLayerGroups));
    for (size_t i = 0; i < layers_.size(); ++i)
      groups[i * groups.size() / layers_.size()].push_back(i);
    std::multimap<double, std::pair<std::vector<size_t>, int64_t>, std::greater<>> ranked;
    const auto capped = [](double x) { return std::min(x, 1e12); };
    for (const std::vector<size_t>& group : groups) {
      Widths widths(layers_.size(), asked_width());
      int64_t count = 0;
      for (const size_t layer : group) {
        widths[layer] = Width::Full;
        count += layers_[layer].count();
      }
      if (2 * count > total()) continue;
      const double gain = capped(share) - capped(measured(widths).share);
      ranked.emplace(gain / static_cast<double>(count), std::pair(group, count));
    }
    groups.clear();
    int64_t room = total() / 2;
    for (const auto& [group, count] : ranked | std::views::values) {
      if (count > room) continue;
      room -= count;
      groups.push_back(group);
    }
    return groups;
  }

  static std::string losses_in_words(const Candidate& candidate) {
    return fmt::to_string(fmt::join(candidate.losses | std::views::transform(in_words), "; "));
  }

  std::string budget_in_words(const Candidate& candidate) const {
    Strings parts;
    for (const Report::Loss& loss : candidate.losses) {
      add_line(parts, loss.kl ? fmt::format("max_kl={:g}", budget_.max_kl)
                              : fmt::format("min_cosine={:g}", budget_.min_cosine));
    }
    return fmt::format("The budget is {}.", fmt::join(parts, " and "));
  }

  [[noreturn]] void refuse(const Candidate& best) const {
    throw Mismatch(fmt::format(
        "The model loses too much in {}, even with up to half of its weights in float32: {}. {} "
        "Allow more, choose a wider type, or give real inputs as calibration. Nothing was written.",
        width_name(asked_width()), losses_in_words(best), budget_in_words(best)));
  }

  const Exported& exported_;
  const Precision& precision_;
  const Budget budget_;
  const std::vector<AtenTensors> samples_;
  const ExportOptions& options_;
  const std::function<void()> checkpoint_;
  RuntimeJudge judge_;
  const std::vector<Layer> layers_;
  Survey survey_;
  RoundedWeights rounded_;
  int tries_ = 0;
};

void require_fit(const AtenTensors& sample, const Values& inputs) {
  const auto fits = [](const Dim& size, const Dim& given) {
    return !size.is_constant() || size == given;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Type given = type_of(sample[i]);
    if (given.dtype == inputs[i].dtype() &&
        std::ranges::equal(inputs[i].shape(), given.shape, fits))
      continue;
    fail(
        "an item of calibration has {} for '{}', which is {}. Give it that type and those sizes, "
        "or "
        "name the axis in dynamic_axes.",
        to_string(given), inputs[i].name(), to_string(inputs[i].type()));
  }
}

}  // namespace

std::unique_ptr<StagedModel> lower_precision(
    Exported& exported, const Precision& precision, std::vector<AtenTensors> samples,
    const Runtime& runtime, const ExportOptions& options,
    const std::optional<std::filesystem::path>& destination, const WriteOptions& writing) {
  for (AtenTensors& sample : samples) {
    sample.insert(sample.end(), exported.initial_state.begin(), exported.initial_state.end());
    sample = as_stored(std::move(sample));
    require_fit(sample, exported.model->graph().inputs());
  }
  PrecisionSearch search(exported, precision, std::move(samples), runtime, options, writing);
  Candidate chosen = search.run();
  search.describe(chosen, exported.report);
  chosen.model->metadata["symport.precision"] = exported.report.precision;
  const std::unique_ptr<Model> written = spelled(*chosen.model, exported.opset);
  exported.report.fused = target_operators(*written);
  std::unique_ptr<StagedModel> staged;
  if (destination) staged = std::make_unique<StagedModel>(*written, *destination, writing);
  search.require_answers(*chosen.model, staged ? staged->path() : std::nullopt);
  // A weight may be a recipe that runs a node of the float32 model.
  exported.source = std::exchange(exported.model, std::move(chosen.model));
  return staged;
}

}  // namespace symport
