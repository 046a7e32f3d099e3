#include "exporter/precision/survey.h"

#include <ATen/ATen.h>

#include "kernels/interpreter.h"

namespace symport::precision {
namespace {

Span span_of(const at::Tensor& x) {
  if (!x.defined() || !x.is_floating_point() || x.numel() == 0) return {};
  const auto [low, high] = at::aminmax(x);
  const Span span{std::min(low.item<double>(), 0.0), std::max(high.item<double>(), 0.0)};
  const bool is_finite = std::isfinite(low.item<double>()) && std::isfinite(high.item<double>());
  return is_finite ? span : span_of(x.nan_to_num(0, 0, 0));
}

void note(const AtenTensors& tensors, Span& first, double& reach) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Span span = span_of(tensors[i]);
    reach = std::max(reach, span.reach());
    if (i == 0)
      first = {std::min(first.least, span.least), std::max(first.greatest, span.greatest)};
  }
}

}  // namespace

Survey survey(const Model& model, const std::vector<AtenTensors>& samples,
              const std::function<void()>& checkpoint) {
  const std::vector<Node*> nodes = nodes_in_order(model);
  Survey found{std::vector<Seen>(nodes.size()), {}};
  std::unordered_map<const Node*, Seen*> by_node;
  for (size_t i = 0; i < nodes.size(); ++i) by_node[nodes[i]] = &found.nodes[i];
  const KernelWrapper watch = [&](const Node& node, const AtenTensors& inputs,
                                  const RunKernel& run) {
    checkpoint();
    AtenTensors outputs = run(inputs);
    Seen& seen = *by_node.at(&node);
    seen.has_run = true;
    note(inputs, seen.input, seen.reach);
    note(outputs, seen.output, seen.reach);
    if ((node.is("MatMul") || node.is("Gemm")) && inputs[1].dim() == 2 && inputs[0].numel() > 0 &&
        inputs[0].is_floating_point()) {
      const at::Tensor squares =
          inputs[0].reshape({-1, inputs[0].size(-1)}).square().nan_to_num_(0, 0, 0).sum(0);
      const bool adds_up = seen.squares.defined() && seen.squares.sizes() == squares.sizes();
      seen.squares = adds_up ? seen.squares + squares : squares;
    }
    return outputs;
  };
  for (const AtenTensors& sample : samples)
    found.outputs.push_back(interpret(model.graph(), sample, {}, watch));
  return found;
}

Sights sights_of(const Model& copy, const Survey& survey) {
  Sights sights;
  for (const Node* node : nodes_in_order(copy))
    sights.emplace(node, &survey.nodes.at(sights.size()));
  return sights;
}

AtenTensors run_with_rounding(const Model& model, const AtenTensors& inputs,
                              const std::function<void()>& checkpoint) {
  const KernelWrapper round = [&](const Node& node, AtenTensors given, const RunKernel& run) {
    checkpoint();
    const auto is_half = [](Value x) { return x && x.dtype() == DType::Float16; };
    if (std::ranges::none_of(node.outputs(), is_half)) return run(given);
    for (size_t i = 0; i < given.size(); ++i) {
      if (is_half(node.input(i))) given[i] = given[i].to(at::kFloat);
    }
    AtenTensors outputs = run(given);
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      if (is_half(node.output(i))) outputs[i] = outputs[i].to(at::kHalf);
    }
    return outputs;
  };
  return interpret(model.graph(), inputs, {}, round);
}

}  // namespace symport::precision
