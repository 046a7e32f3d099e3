#include "exporter/torch/script/script_values.h"

#include <algorithm>

#include "exporter/torch/traced_number.h"

namespace symport {
namespace {

bool is_tensor(const c10::IValue& value) { return value.isTensor() && value.toTensor().defined(); }

bool is_number(const c10::IValue& value) {
  return value.isInt() || value.isDouble() || value.isBool();
}

bool may_vary(const c10::IValue& value) {
  return is_container(value) ? std::ranges::any_of(items_of(value), may_vary)
                             : is_tensor(value) || is_number(value);
}

// A copy of the containers, with each traced number as it is in this run.
c10::IValue plain_copy(const c10::IValue& value) {
  if (const Number number = TracedNumber::in(value)) return number->hint();
  if (!is_container(value)) return value;
  Items items = items_of(value);
  for (c10::IValue& item : items) {
    if (holds_traced_number(item)) item = plain_copy(item);
  }
  return with_items(value, std::move(items));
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
  if (is_number(example)) return host.number(value, example.toScalar());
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
  const Slot slot = static_slot(holds_traced_number(example) ? plain_copy(example) : example);
  if (example.isTuple()) {
    slot->items.emplace();
    for (const c10::IValue& item : items_of(example)) {
      slot->items->push_back(describe(item, out, host));
    }
  } else if (is_container(example)) {
    slot->value = import_example(example, out, host);
    // The code may edit it, and it may be a constant or belong to a module.
    slot->example = plain_copy(example);
  } else if (TracedNumber::in(example)) {
    slot->value = import_example(example, out, host);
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
