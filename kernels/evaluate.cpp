#include "kernels/evaluate.h"

#include <algorithm>

#include "kernels/interpreter.h"
#include "kernels/onnx/kernel.h"

namespace symport {
namespace {

using Inputs = std::vector<std::optional<Tensor>>;

reference::Data run(const Node& node, const Inputs& inputs) {
  reference::Data data(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) data[i].tensor = to_aten(*inputs[i]);
  }
  return reference::run_kernel(node, std::move(data));
}

std::optional<Inputs> constant_inputs(const Node& node) {
  Inputs inputs;
  for (const Value input : node.inputs()) {
    if (input && !input.constant()) return std::nullopt;
    inputs.push_back(input ? std::optional(*input.constant()) : std::nullopt);
  }
  return inputs;
}

}  // namespace

std::optional<std::vector<Tensor>> evaluate(const Node& node, const Inputs& inputs) {
  if (!reference::standard_kernels().contains(node.op())) return std::nullopt;
  try {
    std::vector<Tensor> outputs;
    for (reference::Datum& output : run(node, inputs)) {
      if (!output.tensor.defined()) return std::nullopt;
      outputs.push_back(from_aten(std::move(output.tensor)));
    }
    return outputs;
  } catch (const KernelError&) {
    return std::nullopt;
  }
}

std::optional<std::vector<Tensor>> evaluate_constants(const Node& node) {
  const std::optional<Inputs> inputs = constant_inputs(node);
  return inputs ? evaluate(node, *inputs) : std::nullopt;
}

Tensor derive(const Node& node, size_t output) {
  const Type& type = node.output(output).type();
  std::optional<Inputs> inputs = constant_inputs(node);
  std::optional<Ints> sizes = constant_sizes(type.shape);
  if (!inputs || !sizes || !type.is_known_tensor()) {
    fail("{} needs constant inputs and a constant shape to give a weight", node.op());
  }
  // An erased node keeps its operator, attributes and outputs, but not its inputs.
  return from_recipe(type.dtype, *std::move(sizes), [&node, inputs = *std::move(inputs), output] {
    return run(node, inputs).at(output).tensor;
  });
}

}  // namespace symport
