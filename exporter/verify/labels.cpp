#include "exporter/verify/labels.h"

#include <ATen/ATen.h>
#include <fmt/ranges.h>

namespace symport {
namespace {

// Each way of splitting a label's axes in two is tried, if it has no more than these.
constexpr size_t kMostAxes = 4;

struct Axis {
  size_t input;
  int64_t index;
};

bool answers_differently(Workbench& bench, const Compiled& compiled, const AtenTensors& inputs) {
  try {
    AtenTensors copies;
    for (const at::Tensor& input : inputs) copies.push_back(input.clone());
    const AtenTensors wanted = bench.program.run(copies, 0);
    return !bench.comparer(compiled)
                .compare(bench.interpret(compiled, inputs), wanted, Strictness::Gross)
                .agrees;
  } catch (const ProgramError&) {
    return false;
  } catch (const KernelError&) {
    return false;  // that is not silent
  }
}

}  // namespace

void warn_of_loose_labels(Workbench& bench, const Compiled& compiled) {
  const std::vector<InputSpec>& specs = bench.options.inputs;
  std::map<std::string, std::vector<Axis>> labels;
  for (size_t i = 0; i < specs.size(); ++i) {
    for (const auto& [index, label] : specs[i].dynamic_axes) labels[label].push_back({i, index});
  }
  for (const std::string& label : bench.probes.free_axes()) {
    const std::vector<Axis>& axes = labels[label];
    // Whoever gives a rule, as with one Dim for two axes, means them to be equal.
    if (axes.size() < 2 || axes.size() > kMostAxes || bench.options.axis_rules.contains(label) ||
        bench.probes.example_sizes().at(label) == 0)
      continue;
    const size_t all = (size_t{1} << axes.size()) - 1;
    for (size_t chosen = all - 1; chosen > 0; chosen -= axes.size() == 2 ? 1 : 2) {
      AtenTensors inputs = bench.probes.inputs(bench.probes.example());
      Strings longer;
      for (size_t i = 0; i < axes.size(); ++i) {
        if ((chosen >> i & 1) == 0) continue;
        at::Tensor& input = inputs[axes[i].input];
        input = at::cat({input, input.narrow(axes[i].index, 0, 1)}, axes[i].index).detach();
        add_line(longer, specs[axes[i].input].name);
      }
      if (!answers_differently(bench, compiled, inputs)) continue;
      bench.report.warnings.push_back(fmt::format(
          "The file takes all axes called '{0}' to have one size. The model also runs where that "
          "of {1} is longer, and the file is then wrong. Give axes that may differ labels of their "
          "own.",
          label, fmt::join(longer, " and ")));
      break;
    }
  }
}

}  // namespace symport
