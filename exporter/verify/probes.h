#pragma once

#include <map>
#include <optional>

#include "exporter/options.h"
#include "ir/error.h"
#include "kernels/aten_forward.h"

namespace symport {

// A size for each dynamic axis, by name.
using AxisSizes = std::map<std::string, int64_t>;

// Given inputs contradict the example or the dynamic axes. That is no fault of the model.
class UnfitInputs : public ExportError {
 public:
  template <typename... Args>
  explicit UnfitInputs(fmt::format_string<Args...> text, Args&&... args)
      : ExportError(fmt::format(text, std::forward<Args>(args)...)) {}
};

// Inputs other than the example, to hold the graph against.
struct Probe {
  // How far the values move. Scaled keeps order, signs and symmetry. Perturbed keeps only the
  // range. Sparsified makes about half of the floats and of each mask zero, which changes any count
  // of them.
  enum class Values : uint8_t { Same, Scaled, Perturbed, Sparsified };

  AxisSizes sizes;
  Values values = Values::Scaled;
  int seed = 0;
  std::optional<size_t> given = {};  // one of the user's own sets of inputs
  // To reach a branch on data: an element in the middle of each input that can hold it is this.
  std::optional<double> planted = {};

  auto operator<=>(const Probe&) const = default;
};

// Makes probes out of the example's own values, so that indices, masks and lengths stay valid.
class ProbeMaker {
 public:
  // Raises if axes that share a name differ in size, or if given inputs do not fit the specs.
  ProbeMaker(std::vector<InputSpec> specs, AtenTensors example, std::vector<AtenTensors> given,
             AxisRules rules = {});

  const AxisSizes& example_sizes() const { return sizes_; }
  // The axes whose size a probe may change.
  const Strings& free_axes() const { return free_; }

  Probe example() const { return {sizes_, Probe::Values::Same}; }
  std::vector<Probe> given() const;

  // Ways to give one axis this size, best first: alone, then with the axes that seem tied to it.
  std::vector<AxisSizes> moving(const AxisSizes& from, const std::string& axis, int64_t size) const;
  // Every free axis at a new, larger size; another round gives other sizes.
  AxisSizes moving_all(const AxisSizes& from, int round) const;
  bool is_allowed(const AxisSizes& sizes) const;
  // Whether a run at these sizes is allowed, and within a small multiple of the example's cost or
  // of a run at `near`.
  bool is_affordable(const AxisSizes& sizes, const AxisSizes& near) const;

  AtenTensors inputs(const Probe& probe) const;
  std::string describe(const Probe& probe) const;

 private:
  AxisSizes sizes_of(const AtenTensors& inputs) const;
  AxisSizes derived(AxisSizes sizes) const;
  void keep_sums(const AxisSizes& from, AxisSizes& sizes, const std::string& moved) const;
  at::Tensor resized(size_t index, const Probe& probe) const;
  double element_count(const AxisSizes& sizes) const;

  std::vector<InputSpec> specs_;
  AtenTensors example_;
  std::vector<AtenTensors> given_;  // the user's, then other packings of a PackedSequence
  size_t users_count_;
  AxisRules rules_;
  AxisSizes sizes_;
  Strings free_;
};

}  // namespace symport
