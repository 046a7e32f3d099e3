#include "kernels/custom/operator_call.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <sstream>

#include "ir/custom_format.h"
#include "ir/error.h"
#include "kernels/custom/operator_policy.h"

namespace symport {
namespace {

using c10::IValue;
using c10::TypeKind;

// Looked up for each run, since a Python library that is dropped takes its operators along.
c10::OperatorHandle find_operator(const c10::OperatorName& name) {
  const std::optional<c10::OperatorHandle> found = c10::Dispatcher::singleton().findSchema(name);
  if (!found) {
    fail(
        "the model calls the operator {}, which this process has not loaded; import or link the "
        "library that defines it before the session is created",
        c10::toString(name));
  }
  return *found;
}

bool is_written(const c10::Argument& argument) {
  const c10::AliasInfo* alias = argument.alias_info();
  return alias && (alias->isWrite() ||
                   std::ranges::any_of(alias->containedTypes(), &c10::AliasInfo::isWrite));
}

// Builds one argument, converting as PyTorch's Python bindings would.
struct ArgumentBuilder {
  const c10::Argument& argument;
  const AtenTensors& inputs;
  c10::Device device;  // that the operator runs on
  c10::Device place;   // of this argument's tensors

  IValue build(const Form& form, const c10::TypePtr& type) const {
    if (const auto optional = type->cast<c10::OptionalType>()) {
      const bool is_none = form.kind == Form::Kind::Constant && form.constant.isNone();
      return is_none ? IValue() : build(form, optional->getElementType());
    }
    const auto list_type = type->cast<c10::ListType>();
    if (!list_type) return convert(value_of(form), type->kind());
    const c10::TypePtr& item_type = list_type->getElementType();
    const std::vector<Form> repeated(argument.N().value_or(1), form);
    c10::impl::GenericList list(item_type);
    for (const Form& item : form.kind == Form::Kind::List ? form.items : repeated) {
      list.push_back(build(item, item_type));
    }
    return list;
  }

  IValue value_of(const Form& form) const {
    if (form.kind == Form::Kind::List) reject();
    if (form.kind == Form::Kind::Constant) return form.constant;
    if (form.input >= inputs.size()) fail("the argument '{}' has no input", argument.name());
    if (form.kind == Form::Kind::Number) return inputs[form.input].item();
    const at::Tensor input = inputs[form.input].to(place);
    const bool is_complex = form.kind == Form::Kind::Complex;
    // Kernels that work through pointers often take dense memory for granted.
    const at::Tensor dense = is_written(argument) || is_complex
                                 ? input.clone(at::MemoryFormat::Contiguous)
                                 : input.contiguous();
    return is_complex ? at::view_as_complex(dense) : dense;
  }

  IValue convert(const IValue& value, TypeKind kind) const {
    switch (kind) {
      case TypeKind::TensorType:
        if (value.isNone()) return at::Tensor();
        return value.isTensor() ? value : at::native::wrapped_scalar_tensor(to_number(value));
      case TypeKind::IntType:
      case TypeKind::SymIntType:
        return to_number(value).toLong();
      case TypeKind::FloatType:
      case TypeKind::SymFloatType:
        return to_number(value).toDouble();
      case TypeKind::BoolType:
      case TypeKind::SymBoolType:
        return to_number(value).toBool();
      case TypeKind::ComplexType:
        return to_number(value).toComplexDouble();
      case TypeKind::NumberType:
        return to_number(value);
      case TypeKind::DeviceObjType:
        return device;
      case TypeKind::StringType:
        if (value.isString()) return value;
        [[fallthrough]];
      default:
        reject();
    }
  }

  at::Scalar to_number(const IValue& value) const {
    if (value.isTensor()) return value.toTensor().item();
    if (!value.isScalar()) reject();
    return value.toScalar();
  }

  [[noreturn]] void reject() const {
    fail("the argument '{}' cannot be given as {}", argument.name(), argument.type()->str());
  }
};

void flatten(const IValue& value, AtenTensors& tensors) {
  if (value.isTensor()) {
    if (!value.toTensor().defined()) return;
    const at::Tensor tensor = value.toTensor().cpu();
    tensors.push_back(tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor);
  } else if (value.isScalar()) {
    flatten(c10::scalar_to_tensor(value.toScalar()), tensors);
  } else if (value.isList()) {
    for (const IValue& item : value.toListRef()) flatten(item, tensors);
  } else if (value.isTuple()) {
    for (const IValue& item : value.toTupleRef().elements()) flatten(item, tensors);
  }
}

// With `only`, the tensors of other arguments stay on the host.
AtenTensors call_on(c10::Device device, const c10::OperatorHandle& handle,
                    const std::map<std::string, Form>& forms, const AtenTensors& inputs,
                    const std::set<std::string>& only = {}) {
  std::vector<IValue> stack;
  std::vector<IValue> written;
  for (const c10::Argument& argument : handle.schema().arguments()) {
    const auto form = forms.find(argument.name());
    const bool is_moved = only.empty() || only.contains(argument.name());
    const ArgumentBuilder builder{argument, inputs, device, is_moved ? device : c10::kCPU};
    stack.push_back(form == forms.end() ? argument.default_value().value()
                                        : builder.build(form->second, argument.type()));
    if (is_written(argument)) written.push_back(stack.back());
  }
  handle.callBoxed(stack);

  AtenTensors outputs;
  for (const IValue& result : stack) flatten(result, outputs);
  for (const IValue& argument : written) flatten(argument, outputs);
  return outputs;
}

// Asked only when it matters, as counting devices starts the driver.
std::optional<c10::DeviceType> usable_accelerator() {
  const std::optional<c10::DeviceType> accelerator = at::getAccelerator();
  return accelerator && at::accelerator::deviceCount() > 0 ? accelerator : std::nullopt;
}

}  // namespace

OperatorCall::OperatorCall(const AttributeReader& attributes)
    : name_(attributes.text(custom_format::kOperator), attributes.text(custom_format::kOverload)),
      arguments_(read_signature(attributes)) {
  std::istringstream names(attributes.text(custom_format::kOnDevice));
  for (std::string name; names >> name;) on_device_.insert(name);
  const c10::OperatorHandle handle = find_operator(name_);
  const c10::FunctionSchema& schema = handle.schema();
  require_harmless(schema);
  size_t given = 0;
  bool is_complete = true;
  for (const c10::Argument& argument : schema.arguments()) {
    given += arguments_.count(argument.name());
    is_complete &= arguments_.contains(argument.name()) || argument.default_value();
  }
  if (!is_complete || given != arguments_.size()) {
    fail("the model passes ({}), which does not fit this process's {}",
         attributes.text(custom_format::kSignature), c10::toString(schema));
  }
}

// A library's kernel may work on a GPU alone, also where it is registered for all devices. Given
// the host's memory it would then fault, so the host is not tried first where the file says so.
AtenTensors OperatorCall::call_where_it_runs(const AtenTensors& inputs) const {
  const c10::OperatorHandle handle = find_operator(name_);
  if (handle.hasKernelForDispatchKey(c10::DispatchKey::CPU) || name_.name.starts_with("aten::"))
    return call_on(c10::kCPU, handle, arguments_, inputs);
  if (!on_device_.empty())
    return call_on(usable_accelerator().value_or(c10::kCPU), handle, arguments_, inputs,
                   on_device_);
  try {
    return call_on(c10::kCPU, handle, arguments_, inputs);
  } catch (const std::exception&) {
    const std::optional<c10::DeviceType> accelerator = usable_accelerator();
    if (!accelerator) throw;
    return call_on(*accelerator, handle, arguments_, inputs);
  }
}

AtenTensors OperatorCall::run(const AtenTensors& inputs, size_t output_count) const {
  const at::NoGradGuard no_gradients;
  AtenTensors outputs = call_where_it_runs(inputs);
  if (outputs.size() != output_count) {
    fail("{} gave {} tensors, but its node has {} outputs", c10::toString(name_), outputs.size(),
         output_count);
  }
  return outputs;
}

}  // namespace symport
