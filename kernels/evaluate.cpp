#include "kernels/evaluate.h"

#include "ir/builder.h"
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

Tensor recipe_for(Value output, std::function<at::Tensor()> compute) {
  std::optional<Ints> sizes = constant_sizes(output.type().shape);
  if (!sizes || !output.type().is_known_tensor()) {
    fail("{} needs a constant shape to give a weight", output.producer()->op());
  }
  return from_recipe(output.dtype(), *std::move(sizes), std::move(compute));
}

// To run a whole Split for each of its parts would take quadratic time.
std::vector<Tensor> derive_parts(const Node& split, const Tensor& whole) {
  const int64_t axis = split.axis("axis", 0);
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const Value part : split.outputs()) {
    const int64_t length = part.dim(axis).constant_term();
    parts.push_back(recipe_for(part, [=] { return to_aten(whole).narrow(axis, start, length); }));
    start += length;
  }
  return parts;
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

const Evaluation::Contents& Evaluation::of(Value value) {
  // A chain of operators may be longer than the stack is deep.
  for (Values pending{value}; !pending.empty();) {
    const Value next = pending.back();
    if (known_.contains(next) || settle_without_inputs(next)) {
      pending.pop_back();
      continue;
    }
    const Values& inputs = next.producer()->inputs();
    const auto missing = std::ranges::find_if(inputs, [&](Value input) {
      return input && (!known_.contains(input) || !known_.at(input));
    });
    if (missing == inputs.end()) {
      compute(*next.producer());
    } else if (known_.contains(*missing)) {
      known_[next] = std::nullopt;
    } else {
      pending.push_back(*missing);
    }
  }
  return known_.at(value);
}

bool Evaluation::settle_without_inputs(Value value) {
  Contents contents = given_(value);
  if (!contents && value.constant()) contents = *value.constant();
  const Node* node = value.producer();
  const bool is_plain = node && !is_random(*node) && node->subgraphs().empty();
  if (!contents && is_plain && (!may_compute_ || may_compute_(value))) return false;
  known_[value] = std::move(contents);
  return true;
}

void Evaluation::compute(const Node& node) {
  Inputs inputs;
  for (const Value input : node.inputs()) inputs.push_back(known_.at(input));
  const std::optional<std::vector<Tensor>> results = evaluate(node, inputs);
  for (const Value output : node.outputs())
    known_.emplace(output, results ? Contents(results->at(output.output_index())) : std::nullopt);
}

std::vector<Tensor> derive(const Node& node) {
  const std::optional<Inputs> inputs = constant_inputs(node);
  if (!inputs) fail("{} needs constant inputs to give a weight", node.op());
  if (node.is("Split")) return derive_parts(node, *inputs->front());
  std::vector<Tensor> recipes;
  for (const Value output : node.outputs()) {
    // An erased node keeps its operator, attributes and outputs, but not its inputs.
    recipes.push_back(recipe_for(output, [&node, given = *inputs, index = output.output_index()] {
      return run(node, given).at(index).tensor;
    }));
  }
  return recipes;
}

}  // namespace symport
