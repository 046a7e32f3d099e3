// Python numbers in a trace, each of which is a tensor of no axes.
#include <ATen/ATen.h>

#include <algorithm>

#include "exporter/capture/recorder.h"

namespace symport {

bool Recorder::is_number(const at::Tensor& tensor) {
  if (tensor.dim() != 0) return false;
  if (tensors_.link().has_pending()) catch_up();
  const Value value = tensors_.link().find(tensor);
  return value && (value.producer(aten::kNumber) || numbers_.contains(value));
}

c10::Scalar Recorder::number_in(const at::Tensor& tensor) {
  catch_up();
  const Quiet quiet;
  const auto exact = numbers_.find(tensors_.link().find(tensor));
  return exact == numbers_.end() ? tensor.item() : exact->second;
}

at::Tensor Recorder::add_number(const std::string& op, const std::vector<c10::IValue>& arguments,
                                const c10::Scalar& value) {
  catch_up();
  const Quiet quiet;
  const aten::Writer out = writer(op);
  std::vector<std::pair<std::string, Value>> inputs;
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor()) check_memory({argument.toTensor()});
    inputs.emplace_back(inputs.empty() ? "self" : "other", import_argument(out, {}, argument));
  }
  const at::Tensor number = at::scalar_tensor(
      value, value.isFloatingPoint() ? c10::get_default_dtype_as_scalartype() : at::kLong);
  const Value result = out.call(op, inputs);
  bind_result(number, result);
  numbers_.emplace(result, value);
  return number;
}

// The parser reads a traced integer with item() as it sets it aside. That is no escape, and without
// it the integer is a leftover of some earlier call.
bool Recorder::claim_number(Value source) {
  if (!source) return false;
  for (size_t i = trace_.escapes.size(); i-- > 0 && trace_.escapes[i].site == site_;) {
    Node* const escape = trace_.escapes[i].node;
    Node* const item = escape->input(0).producer();
    if (trace_.escapes[i].kind != Escape::Kind::Number || item->input(0) != source) continue;
    escape->erase();
    item->erase();
    trace_.escapes.erase(trace_.escapes.begin() + static_cast<ptrdiff_t>(i));
    claimed_.push_back(source);
  }
  return std::ranges::count(claimed_, source) > 0;
}

// Python computes with doubles, and the tensor that stands for the result is float32.
void Recorder::run_on_numbers(const Operator& op, Node& node) {
  Stack exact(op.stack.end() - std::ssize(node.inputs()), op.stack.end());
  op.run();
  const at::Tensor result = op.stack.back().toTensor();
  bool is_real = result.is_floating_point();
  for (const c10::IValue& argument : exact) {
    is_real = is_real || argument.isDouble() ||
              (argument.isTensor() && argument.toTensor().is_floating_point());
  }
  c10::Scalar number = result.item();
  if (is_real) {
    for (size_t i = 0; i < exact.size(); ++i) {
      if (!exact[i].isTensor()) continue;
      const auto known = numbers_.find(node.input(i));
      exact[i] = at::scalar_tensor(
          known == numbers_.end() ? exact[i].toTensor().item() : known->second, at::kDouble);
    }
    op.handle.callBoxed(exact);
    number = exact.back().toTensor().item();
    result.fill_(number);
  }
  bind_result(result, node.add_output());
  numbers_.emplace(node.output(), number);
}

}  // namespace symport
