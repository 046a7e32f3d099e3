#include "exporter/torch/schemas.h"

#include <ATen/ATen.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>

#include "exporter/torch/quantized.h"
#include "exporter/torch/traced_number.h"

namespace symport {
namespace {

// The names and types of the arguments that an out= overload shares with its functional twin.
Strings shared_arguments(const c10::FunctionSchema& schema) {
  static const Strings implied_by_out{"dtype", "layout", "device", "pin_memory", "memory_format"};
  Strings arguments;
  for (const c10::Argument& argument : schema.arguments()) {
    if (argument.is_out() || std::ranges::count(implied_by_out, argument.name())) continue;
    arguments.push_back(argument.name() + ":" + argument.type()->str());
  }
  return arguments;
}

Value import_list(const aten::Writer& out, c10::ArrayRef<c10::IValue> items,
                  const TensorResolver& resolve) {
  Values values;
  for (const c10::IValue& item : items) values.push_back(import_value(out, item, resolve));
  return out.list(values);
}

}  // namespace

bool is_container(const c10::IValue& value) {
  return value.isList() || value.isTuple() || value.isGenericDict();
}

Items items_of(const c10::IValue& container) {
  if (container.isList()) return container.toListRef().vec();
  if (container.isTuple()) return container.toTupleRef().elements().vec();
  Items pairs;
  for (const auto& entry : container.toGenericDict()) {
    pairs.emplace_back(c10::ivalue::Tuple::create(entry.key(), entry.value()));
  }
  return pairs;
}

c10::IValue with_items(const c10::IValue& container, Items items) {
  if (container.isTuple()) {
    return c10::ivalue::Tuple::createNamed(std::move(items), container.toTupleRef().type());
  }
  if (container.isList()) {
    // With plain numbers, a list of symbolic ones is a list of ints.
    const c10::TypePtr type = container.toList().elementType();
    c10::impl::GenericList list(type->kind() == c10::TypeKind::SymIntType ? c10::IntType::get()
                                                                          : type);
    for (c10::IValue& item : items) list.push_back(std::move(item));
    return list;
  }
  const c10::impl::GenericDict old = container.toGenericDict();
  c10::impl::GenericDict dict(old.keyType(), old.valueType());
  for (const c10::IValue& pair : items) {
    dict.insert(pair.toTupleRef().elements()[0], pair.toTupleRef().elements()[1]);
  }
  return dict;
}

bool holds_traced_number(const c10::IValue& value) {
  if (value.isList()) return std::ranges::any_of(value.toListRef(), holds_traced_number);
  return is_container(value) ? std::ranges::any_of(items_of(value), holds_traced_number)
                             : static_cast<bool>(TracedNumber::in(value));
}

std::shared_ptr<const Signature> signature_of(const c10::FunctionSchema& schema) {
  Signature signature{schema.overload_name(), {}};
  for (const c10::Argument& argument : schema.arguments()) {
    signature.arguments.push_back(argument.name());
  }
  return std::make_shared<const Signature>(std::move(signature));
}

Ints written_arguments(const c10::FunctionSchema& schema) {
  Ints written;
  for (int64_t i = 0; i < std::ssize(schema.arguments()); ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias && alias->isWrite()) written.push_back(i);
  }
  return written;
}

const c10::FunctionSchema* without_out_arguments(const c10::FunctionSchema& schema) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    if (name.name != schema.name()) continue;
    const std::optional<c10::OperatorHandle> other = dispatcher.findSchema(name);
    if (other && !other->schema().is_mutable() &&
        shared_arguments(other->schema()) == shared_arguments(schema)) {
      return &other->schema();
    }
  }
  return nullptr;
}

Value import_value(const aten::Writer& out, const c10::IValue& value,
                   const TensorResolver& resolve) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return out.none();
    const bool is_python_number = tensor.unsafeGetTensorImpl()->is_wrapped_number();
    return is_python_number ? import_value(out, tensor.item(), resolve) : resolve(tensor);
  }
  if (const Number number = TracedNumber::in(value)) return number->import(out);
  if (value.isNone() || value.isGenerator()) return out.none();
  if (value.isBool()) return out.boolean(value.toBool());
  if (value.isInt()) return out.integer(value.toInt());
  if (value.isDouble()) return out.real(value.toDouble());
  if (value.isString()) return out.text(value.toStringRef());
  if (value.isDevice()) return out.text(value.toDevice().str());
  if (value.isList()) return import_list(out, value.toListRef(), resolve);
  if (value.isTuple()) return import_list(out, value.toTupleRef().elements(), resolve);
  if (value.isComplexDouble()) {
    const at::Tensor number = at::scalar_tensor(value.toComplexDouble(), at::kComplexFloat);
    return out.model().constant(from_aten(number));
  }
  if (const Value packed = value.isObject() ? import_packed(out, value) : Value()) return packed;
  // Lowering reports it, if the result is needed.
  return out.node(fmt::format("an argument of type {}", value.type()->str()), {}).add_output();
}

void collect_tensors(const c10::IValue& value, AtenTensors& tensors) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) tensors.push_back(value.toTensor());
  } else if (value.isTuple()) {
    for (const c10::IValue& item : value.toTupleRef().elements()) collect_tensors(item, tensors);
  } else if (value.isList() && !value.isIntList()) {
    for (const c10::IValue& item : value.toListRef()) collect_tensors(item, tensors);
  }
}

AtenTensors tensors_in(c10::ArrayRef<c10::IValue> values) {
  AtenTensors tensors;
  for (const c10::IValue& value : values) collect_tensors(value, tensors);
  return tensors;
}

Type traced_type(const at::Tensor& tensor) {
  if (tensor.is_quantized()) return {DType::Float32, to_shape(tensor.sizes().vec())};
  const at::ScalarType type = tensor.scalar_type();
  const bool is_plain = tensor.layout() == at::kStrided && !tensor.is_nested() &&
                        !c10::isFloat8Type(type) && type != at::kComplexHalf;
  return is_plain ? type_of(tensor) : Type::unknown();
}

}  // namespace symport
