// Traced numbers: where they come from, and how they get to operators.
#include <ATen/ATen.h>
#include <ATen/ScalarOps.h>

#include <algorithm>

#include "exporter/torch/recorder.h"
#include "exporter/torch/schemas.h"

namespace symport {
namespace {

bool is_wrapped_number(const c10::IValue& value) {
  return value.isTensor() && value.toTensor().defined() &&
         value.toTensor().unsafeGetTensorImpl()->is_wrapped_number();
}

// What the operator is to run on in place of `given`, of which `traced` is the traced form.
c10::IValue plain_argument(const c10::IValue& given, const c10::IValue& traced) {
  if (const Number number = TracedNumber::in(traced)) {
    if (given.isTensor()) return at::native::wrapped_scalar_tensor(number->hint());
    return given.isDouble() ? c10::IValue(number->hint().toDouble()) : c10::IValue(number->hint());
  }
  if (!holds_traced_number(traced)) return given;
  Items items = items_of(given);
  const Items traced_items = items_of(traced);
  for (size_t i = 0; i < items.size(); ++i) items[i] = plain_argument(items[i], traced_items[i]);
  return with_items(given, std::move(items));
}

}  // namespace

c10::IValue Recorder::with_traced_numbers(const c10::IValue& value) {
  if (const Number number = stand_ins_.redeem(value)) return number->as_ivalue();
  c10::IValue traced = value;
  if (is_wrapped_number(value) || value.isSymFloat()) program_.unwrap_number(traced);
  if (!is_container(value) || value.isTensorList() || value.isOptionalTensorList()) return traced;
  Items items = items_of(value);
  for (c10::IValue& item : items) item = with_traced_numbers(item);
  return std::ranges::any_of(items, holds_traced_number) ? with_items(value, std::move(items))
                                                         : traced;
}

void Recorder::take_numbers(Operator& op) {
  const Quiet quiet;
  for (auto it = op.stack.end() - std::ssize(op.arguments()); it != op.stack.end(); ++it) {
    const c10::IValue& traced = op.traced.emplace_back(with_traced_numbers(*it));
    if (!holds_traced_number(traced)) continue;
    *it = plain_argument(*it, traced);
    // Autograd may keep this tensor for its backward pass.
    if (it->isTensor() && at::GradMode::is_enabled()) {
      locate();
      tensors_.name(it->toTensor(), TracedNumber::in(traced)->import(writer("aten::size")));
    }
  }
}

c10::IValue Recorder::number_for_program(Value value, const c10::Scalar& hint) {
  if (hint.isBoolean()) return branch(value, hint.toBool());
  if (plan().plain_sizes) {
    escape(Escape::Kind::Number, value, hint.toDouble());
    return hint;
  }
  c10::IValue number = TracedNumber::of(self_, value, hint)->as_ivalue();
  program_.wrap_number(number);
  return number;
}

Value Recorder::add_arithmetic(const std::string& op, const Stack& arguments) {
  locate();
  const Quiet quiet;
  const aten::Writer out = writer(op);
  check_memory(tensors_in(arguments));
  std::vector<std::pair<std::string, Value>> inputs;
  for (const c10::IValue& argument : arguments)
    inputs.emplace_back(inputs.empty() ? "self" : "other", import_argument(out, argument));
  return out.call(op, inputs);
}

Number Recorder::add_number(const std::string& op, const Stack& arguments,
                            const c10::Scalar& value) {
  if (!notes_numbers()) return TracedNumber::of({}, {}, value);
  return TracedNumber::of(self_, add_arithmetic(op, arguments), value);
}

bool Recorder::add_branch(const std::string& op, const Stack& arguments, bool truth) {
  return notes_numbers() ? branch(add_arithmetic(op, arguments), truth) : truth;
}

at::Tensor Recorder::tensor_for(const Number& number) {
  locate();
  const Quiet quiet;
  const c10::Scalar& hint = number->hint();
  const at::Tensor tensor = at::scalar_tensor(
      hint, hint.isFloatingPoint() ? c10::get_default_dtype_as_scalartype() : at::kLong);
  bind_result(tensor, number->import(writer("aten::size")));
  return tensor;
}

c10::Scalar Recorder::stand_in_for(TracedNumber& number) {
  if (!notes_numbers()) return number.hint();
  locate();
  if (!plan().plain_arguments.contains(site_.instruction))
    return stand_ins_.add(Number::reclaim_copy(&number), site_.instruction);
  note_fixed(number);
  return number.hint();
}

// An operator that gives a number or a truth for tensors, such as item() or equal().
void Recorder::record_reading(const Operator& op) {
  locate();
  const Quiet quiet;
  const AtenTensors tensors = tensors_in(op.arguments());
  op.run_unwatched();
  if (std::ranges::none_of(tensors, [&](auto& tensor) { return tensors_.is_explained(tensor); }))
    return;
  c10::IValue& answer = op.stack.back();
  if (answer.isComplexDouble()) return add_escape(Escape::Kind::Array, tensors.front());
  check_memory(tensors);

  const aten::Writer out = writer(op.schema().name());
  Values inputs;
  for (const c10::IValue& argument : op.traced) inputs.push_back(import_argument(out, argument));
  const Value value = add_operator(op.schema(), inputs).add_output();
  if (!answer.isBool() && (tensors_.is_unwritten_constant(tensors.front()) ||
                           tensors.front().scalar_type() == at::kUInt64)) {
    escape(Escape::Kind::Number, value, answer.toScalar().toDouble());
  } else {
    answer = number_for_program(value, answer.toScalar());
  }
}

c10::SymIntArrayRef Recorder::traced_sizes(const c10::TensorImpl& tensor) {
  const Paused paused;
  TensorTable::Handle* handle = inside_autograd_ ? nullptr : tensors_.find(tensor);
  if (!handle) return tensor.sym_sizes();
  if (handle->sizes.empty()) {
    std::vector<c10::SymInt> sizes;
    for (const int64_t size : tensor.sizes())
      sizes.emplace_back(
          TracedNumber::size_of(self_, handle->value, std::ssize(sizes), size)->as_node());
    handle->sizes = tensors_.keep(std::move(sizes));
  }
  return handle->sizes;
}

c10::SymIntArrayRef Recorder::traced_strides(const c10::TensorImpl& tensor) {
  const Paused paused;
  const TensorTable::Handle* handle = inside_autograd_ ? nullptr : tensors_.find(tensor);
  if (!handle || !handle->value.type().has_shape) return tensor.sym_strides();
  locate();
  if (site_.is_in_autograd) return tensor.sym_strides();
  std::vector<c10::SymInt> strides;
  for (const int64_t stride : tensor.strides()) {
    strides.emplace_back(
        TracedNumber::stride_of(self_, handle->value, std::ssize(strides), stride)->as_node());
  }
  return tensors_.keep(std::move(strides));
}

c10::SymInt Recorder::traced_count(const c10::TensorImpl& tensor) {
  const Paused paused;
  const TensorTable::Handle* handle = inside_autograd_ ? nullptr : tensors_.find(tensor);
  if (!handle || tensor.dim() == 0) return tensor.sym_numel();
  if (tensor.layout() != at::kStrided) {
    const c10::SymIntArrayRef sizes = traced_sizes(tensor);
    return std::accumulate(sizes.begin(), sizes.end(), c10::SymInt(1), std::multiplies());
  }
  return c10::SymInt(TracedNumber::count_of(self_, handle->value, tensor.numel())->as_node());
}

void Recorder::note_copy(const c10::TensorImpl& tensor, const at::Tensor& copy) {
  if (const TensorTable::Handle* handle = tensors_.find(tensor)) tensors_.name(copy, handle->value);
}

}  // namespace symport
