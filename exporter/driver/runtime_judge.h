// Runs a model's file in the runtime, and holds each answer to PyTorch's.
#pragma once

#include "exporter/driver/exporter.h"
#include "exporter/proto/writer.h"
#include "exporter/verify/rounding.h"

namespace symport {

struct RuntimeResult {
  RuntimeAnswer::Kind kind;
  Comparison comparison;  // its detail is the runtime's message where there were no outputs

  bool agrees() const { return kind == RuntimeAnswer::Kind::Outputs && comparison.agrees; }
};

class RuntimeJudge {
 public:
  RuntimeJudge(const Exported& exported, const Runtime& runtime, const ExportOptions& options,
               std::function<void()> checkpoint);
  RuntimeJudge(const RuntimeJudge&) = delete;
  RuntimeJudge& operator=(const RuntimeJudge&) = delete;
  ~RuntimeJudge();

  // A result for each trial that is named. The model means the same as the exported one. It is
  // written, unless `file` has it.
  std::vector<RuntimeResult> judge(const Model& model, const std::vector<size_t>& trials,
                                   const std::optional<std::filesystem::path>& file = {});
  // The runtime's own answers.
  std::vector<RuntimeAnswer> run(const Model& model, const std::vector<AtenTensors>& inputs,
                                 const std::optional<std::filesystem::path>& file);
  // The first node after which the runtime is not as the standard says; null if none shows.
  const Node* first_divergent(const Model& model, size_t trial);

  // Operators that are neither standard nor the runtime's or symport's own.
  const Strings& foreign_operators() const { return foreign_; }
  bool is_standard() const { return is_standard_; }

 private:
  std::vector<RuntimeAnswer> run_trials(const Model& model, const std::vector<size_t>& trials,
                                        const std::optional<std::filesystem::path>& file);
  std::unique_ptr<Model> with_fixed_draws(const Model& model) const;
  Comparison compare(size_t trial, AtenTensors got);
  bool diverges_at(const Model& model, size_t count, size_t trial);

  const Exported& exported_;
  const Runtime& runtime_;
  const ExportOptions& options_;
  std::function<void()> checkpoint_;
  const bool draws_;
  Strings foreign_;
  bool is_standard_ = true;
  bool is_stock_ = true;
  size_t weight_bytes_ = 0;
  std::filesystem::path folder_;  // for the files that are only run
  std::unique_ptr<Model> reference_;
  std::map<size_t, RoundingBound> bounds_;
};

}  // namespace symport
