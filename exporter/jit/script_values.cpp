#include "exporter/jit/script_values.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>

namespace symport {
namespace {

using Items = std::vector<c10::IValue>;

bool is_container(const c10::IValue& value) {
  return value.isList() || value.isTuple() || value.isGenericDict();
}

// A dict is a list of pairs, here as in the graph.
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
    c10::impl::GenericList list(container.toList().elementType());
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

bool is_tensor(const c10::IValue& value) { return value.isTensor() && value.toTensor().defined(); }

bool is_number(const c10::IValue& value) {
  return value.isInt() || value.isDouble() || value.isBool();
}

bool may_vary(const c10::IValue& value) {
  return is_container(value) ? std::ranges::any_of(items_of(value), may_vary)
                             : is_tensor(value) || is_number(value);
}

// The number leaves the graph as if by item(), which is how the recorder knows an escape.
c10::IValue escape(const c10::Scalar& number, Value value, const aten::Writer& out,
                   const ScriptHost& host) {
  const at::Tensor tensor = at::scalar_tensor(number, number.type());
  const Value dtype = out.integer(static_cast<int64_t>(number.type()));
  host.bind(tensor, out.call("aten::scalar_tensor", {{"s", value}, {"dtype", dtype}}));
  c10::IValue answer;
  host.record([&] { answer = tensor.item(); });
  return answer;
}

Value import_example(const c10::IValue& example, const aten::Writer& out, const ScriptHost& host) {
  if (!is_container(example)) return import_value(out, example, host.value_of);
  Values values;
  for (const c10::IValue& item : items_of(example)) {
    values.push_back(import_example(item, out, host));
  }
  return out.list(values);
}

// One tensor may be several values, as an If's result is its input in one run and not in another.
// So each value is bound to a handle of its own.
c10::IValue bind_example(const c10::IValue& example, Value value, const aten::Writer& out,
                         const ScriptHost& host) {
  if (!may_vary(example) || value.producer(aten::kConstant)) return example;
  if (is_number(example)) return escape(example.toScalar(), value, out, host);
  if (example.isTensor()) {
    const at::Tensor handle = example.toTensor().variable_data();
    host.bind(handle, value);
    return handle;
  }
  Items items = items_of(example);
  Node& unpack = out.node(aten::kUnpack, {value});
  for (c10::IValue& item : items) item = bind_example(item, unpack.add_output(), out, host);
  return with_items(example, std::move(items));
}

}  // namespace

bool ScriptValue::is_static() const {
  return items ? std::ranges::all_of(*items, &ScriptValue::is_static) : !value;
}

Slot static_slot(c10::IValue value) {
  return std::make_shared<ScriptValue>(ScriptValue{.example = std::move(value)});
}

Slot describe(const c10::IValue& example, const aten::Writer& out, const ScriptHost& host) {
  const Slot slot = static_slot(example);
  if (example.isTuple()) {
    slot->items.emplace();
    for (const c10::IValue& item : items_of(example)) {
      slot->items->push_back(describe(item, out, host));
    }
  } else if (is_container(example)) {
    slot->value = import_example(example, out, host);
    // The code may edit it, and it may be a constant or belong to a module.
    slot->example = with_items(example, items_of(example));
  } else if (is_tensor(example)) {
    slot->value = import_example(example, out, host);
    slot->memory = example.toTensor();
  }
  return slot;
}

Value materialize(const ScriptValue& slot, const aten::Writer& out, const ScriptHost& host) {
  if (slot.value) return slot.value;
  if (!slot.items) return import_example(*slot.example, out, host);
  Values values;
  for (const Slot& item : *slot.items) values.push_back(materialize(*item, out, host));
  return out.list(values);
}

c10::IValue expose(const ScriptValue& slot, const aten::Writer& out, const ScriptHost& host) {
  if (slot.is_static()) return *slot.example;
  if (!slot.items) return bind_example(*slot.example, slot.value, out, host);
  Items items;
  for (const Slot& item : *slot.items) items.push_back(expose(*item, out, host));
  return with_items(*slot.example, std::move(items));
}

void set_example(ScriptValue& slot, c10::IValue example, const ScriptHost& host) {
  if (is_tensor(example)) {
    slot.memory = example.toTensor();
    host.bind(slot.memory.variable_data(), slot.value);
  }
  slot.example = std::move(example);
}

c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& change) {
  if (is_tensor(value)) return change(value.toTensor());
  if (!is_container(value)) return value;
  Items items = items_of(value);
  for (c10::IValue& item : items) item = map_tensors(item, change);
  return with_items(value, std::move(items));
}

}  // namespace symport
