#include "exporter/driver/runtime_verification.h"

#include <fmt/ranges.h>

#include <cmath>
#include <numeric>

#include "exporter/driver/runtime_judge.h"
#include "exporter/driver/steadying.h"
#include "exporter/trace/precision.h"

namespace symport {
namespace {

using Kind = RuntimeAnswer::Kind;

// One fault may hide another.
constexpr int kMostRounds = 4;

class RuntimeVerifier {
 public:
  RuntimeVerifier(Exported& exported, const Runtime& runtime, const ExportOptions& options,
                  const std::optional<std::filesystem::path>& destination,
                  const WriteOptions& writing)
      : exported_(exported),
        trials_(exported.verification.trials),
        report_(exported.report),
        runtime_(runtime),
        options_(options),
        destination_(destination),
        writing_(writing),
        judge_(exported, runtime, options, writing.checkpoint) {}

  RuntimeVerification run() && {
    for (int round = 1;; ++round) {
      run_file();
      if (has_deferred_fault()) {
        ExportOptions other = options_;
        other.defers_to_runtime = false;
        return {nullptr, other};
      }
      if (const RuntimeResult* obstacle = find_obstacle()) {
        report_not_run(*obstacle);
        return {std::move(staged_)};
      }
      std::vector<size_t> failing = faults(false);
      if (failing.empty()) failing = faults(true);
      if (failing.empty()) break;
      // A search would wait for it again and again.
      const bool hangs = results_[failing.front()].kind == Kind::Hung;
      if (round < kMostRounds && !hangs && steady(failing)) continue;
      // Few models are meant for an empty input, so a fault that shows only there limits the file.
      if (trials_[failing.front()].emptied.empty()) refuse(failing.front());
      ExportOptions other = options_;
      std::ranges::copy(trials_[failing.front()].emptied, std::back_inserter(other.nonempty_axes));
      return {nullptr, other};
    }
    report_agreement();
    return {std::move(staged_)};
  }

 private:
  void begin_step(const std::string& name) const {
    if (options_.progress) options_.progress(name);
  }

  void run_file() {
    staged_.reset();
    if (destination_ && writing_.export_params) {
      begin_step("writing");
      staged_ = std::make_unique<StagedModel>(*spelled(*exported_.model, exported_.opset),
                                              *destination_, writing_);
    }
    begin_step("running the file in " + runtime_.name);
    std::vector<size_t> all(trials_.size());
    std::iota(all.begin(), all.end(), 0);
    results_ = judge_.judge(*exported_.model, all, staged_ ? staged_->path() : std::nullopt);
  }

  // Only the reference kernels can tell whether that is the graph's or the runtime's.
  bool has_deferred_fault() const {
    for (size_t i = 0; i < trials_.size(); ++i) {
      if (trials_[i].is_deferred && !results_[i].agrees()) return true;
    }
    return false;
  }

  const RuntimeResult* find_obstacle() const {
    const auto found = std::ranges::find_if(results_, [&](const RuntimeResult& result) {
      return result.kind == Kind::Unavailable ||
             (result.kind == Kind::NotLoaded && !judge_.is_standard());
    });
    return found == results_.end() ? nullptr : &*found;
  }

  bool is_right(size_t trial, const RuntimeResult& result) const {
    return result.agrees() || (result.kind == Kind::Raised && !trials_[trial].emptied.empty());
  }

  std::vector<size_t> faults(bool are_emptied) const {
    std::vector<size_t> found;
    for (size_t i = 0; i < trials_.size(); ++i) {
      if (!is_right(i, results_[i]) && trials_[i].emptied.empty() != are_emptied)
        found.push_back(i);
    }
    return found;
  }

  bool steady(const std::vector<size_t>& failing) {
    begin_step("looking for forms that " + runtime_.name + " gets right");
    const auto agrees = [&](const Model& model) {
      std::vector<RuntimeResult> results;
      try {
        results = judge_.judge(model, failing);
      } catch (const Unsupported&) {
        return false;  // the target does not take that form
      }
      return std::ranges::equal(failing, results, [&](size_t trial, const RuntimeResult& result) {
        return is_right(trial, result);
      });
    };
    Steadied found = find_steady_forms(*exported_.model, exported_.opset, agrees);
    if (!found.model) return false;
    exported_.model = std::move(found.model);
    if (!options_.target.empty())
      report_.fused = target_operators(*spelled(*exported_.model, exported_.opset));
    for (const std::string& line : found.changes) add_line(report_.repairs, line);
    return true;
  }

  [[noreturn]] void refuse(size_t trial) {
    const RuntimeResult& result = results_[trial];
    const std::string& where = trials_[trial].description;
    const std::string& detail = result.comparison.detail;
    const std::string fault =
        result.kind == Kind::NotLoaded ? fmt::format("does not load the file: {}", detail)
        : result.kind == Kind::Outputs
            ? fmt::format("differs from PyTorch on {}: {}", where, detail)
        : result.kind == Kind::Raised ? fmt::format("raises on {}: {}", where, detail)
                                      : fmt::format("fails on {}: {}", where, detail);
    const Node* node =
        result.kind == Kind::Hung ? nullptr : judge_.first_divergent(*exported_.model, trial);
    const Origin* origin = node ? node->origin.get() : nullptr;
    throw Mismatch(fmt::format(
        "{} {}.{}\nNo steadier form agrees. Rewrite that call with other operators, or correct its "
        "symbolic if it is yours. If the file is for another runtime, name that as the "
        "target, or pass verify=False and test it there. Nothing was written.",
        runtime_.name, fault,
        origin ? fmt::format("\nThe first node that diverges is {}, from {}{} at {}.", node->op(),
                             origin->op, origin->module.empty() ? "" : " in " + origin->module,
                             to_string(origin->location))
               : ""));
  }

  void report_not_verified(const std::string& why) {
    report_.runtime = fmt::format("Not verified: {}.", why);
    if (exported_.verification.is_telling && exported_.verification.doubt.empty()) {
      add_line(report_.notes,
               fmt::format("in symport's own kernels, the graph agrees with PyTorch on {} inputs",
                           report_.verified.size()));
    }
    report_.verified.clear();
  }

  void report_not_run(const RuntimeResult& obstacle) {
    const Strings& foreign = judge_.foreign_operators();
    report_not_verified(
        fmt::format("{} cannot run the file: {}", runtime_.name,
                    obstacle.kind == Kind::NotLoaded && !foreign.empty()
                        ? fmt::format("it does not know {}", fmt::join(foreign, ", "))
                        : obstacle.comparison.detail));
    if (obstacle.kind == Kind::Unavailable) report_.warnings.push_back(report_.runtime);
  }

  void report_agreement() {
    std::vector<Report::Run> answered;
    bool is_telling = false;
    double largest = 0;
    for (size_t i = 0; i < trials_.size(); ++i) {
      const Comparison& found = results_[i].comparison;
      if (!results_[i].agrees()) {
        add_line(report_.notes, fmt::format("the file raises at {}=0, which PyTorch takes",
                                            fmt::join(trials_[i].emptied, "=")));
        continue;
      }
      answered.push_back({trials_[i].description, trials_[i].wanted.empty() ? NAN : found.error});
      is_telling = is_telling || found.is_telling;
      largest = std::max(largest, std::isfinite(found.error) ? found.error : 0);
    }
    if (const Strings& foreign = judge_.foreign_operators(); !foreign.empty()) {
      return report_not_verified(
          fmt::format("{} does not know {}. It agrees with PyTorch on the rest of the file",
                      runtime_.name, fmt::join(foreign, ", ")));
    }
    if (!exported_.verification.doubt.empty())
      return report_not_verified(exported_.verification.doubt);
    if (!is_telling) {
      return report_not_verified(
          "no number could be compared, as each output was empty, NaN, random or lost in rounding. "
          "verify_inputs= can give other inputs");
    }
    report_.verified = std::move(answered);
    report_.is_verified = true;
    report_.runtime =
        fmt::format("{} agrees on {} input{}, to a relative error of {:.1e}.", runtime_.name,
                    report_.verified.size(), report_.verified.size() == 1 ? "" : "s", largest);
  }

  Exported& exported_;
  const std::vector<Trial>& trials_;
  Report& report_;
  const Runtime& runtime_;
  const ExportOptions& options_;
  const std::optional<std::filesystem::path>& destination_;
  const WriteOptions& writing_;
  RuntimeJudge judge_;
  std::unique_ptr<StagedModel> staged_;
  std::vector<RuntimeResult> results_;
};

std::string tolerance_in_words(const Exported& exported) {
  DType coarsest = DType::Float64;
  for (const Value output : exported.model->graph().outputs()) {
    if (is_floating(output.dtype())) coarsest = coarser(coarsest, output.dtype());
  }
  const auto [relative, absolute] = exported.comparer.tolerance(coarsest, Strictness::File);
  return fmt::format("{:g} of each value, plus {:g} of the output's largest; integers are exact",
                     relative, absolute);
}

}  // namespace

RuntimeVerification verify_in_runtime(Exported& exported, const Runtime& runtime,
                                      const ExportOptions& options,
                                      const std::optional<std::filesystem::path>& destination,
                                      const WriteOptions& writing) {
  exported.report.tolerance = tolerance_in_words(exported);
  return RuntimeVerifier(exported, runtime, options, destination, writing).run();
}

}  // namespace symport
