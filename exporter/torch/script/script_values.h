#pragma once

#include "exporter/torch/script/script_call.h"

namespace symport {

struct ScriptValue;
using Slot = std::shared_ptr<ScriptValue>;
using Slots = std::vector<Slot>;

// What the import knows of a TorchScript value. It has a `value`, or `items`, or is static: the
// same in every run, as modules, strings and most flags are.
struct ScriptValue {
  Value value = {};
  std::optional<Slots> items = {};          // of a tuple
  std::optional<c10::IValue> example = {};  // absent in code that the example does not reach
  at::Tensor memory = {};                   // what a write to it changes, if that exists
  std::string attribute = {};               // its path, if it is an attribute of a module
  bool has_one_type = true;                 // no Optional or Union that a run decides
  int depth = 0;                            // how many branches and loops it is made in

  bool is_static() const;
};

Slot static_slot(c10::IValue value);

// A value from outside the scripted code.
Slot describe(const c10::IValue& example, const aten::Writer& out, const ScriptHost& host);

// The slot as an input of a node.
Value materialize(const ScriptValue& slot, const aten::Writer& out, const ScriptHost& host);

// The slot's example for code outside, with tensors of its own that are bound to their values.
c10::IValue expose(const ScriptValue& slot, const aten::Writer& out, const ScriptHost& host);

// Gives the slot its example, and its value the example's type.
void set_example(ScriptValue& slot, c10::IValue example, const ScriptHost& host);

// A copy of the lists, tuples and dicts in a value, around other tensors.
c10::IValue map_tensors(const c10::IValue& value,
                        const std::function<at::Tensor(const at::Tensor&)>& change);

}  // namespace symport
