// PyTorch's schemas and constants, in the terms of an ATen-level graph.
#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <functional>

#include "kernels/tensors.h"
#include "passes/aten/vocabulary.h"

namespace symport {

using TensorResolver = std::function<Value(const at::Tensor&)>;

// Lists, tuples and dicts. A dict is a list of pairs, here as in the graph.
using Items = std::vector<c10::IValue>;
bool is_container(const c10::IValue& value);
Items items_of(const c10::IValue& container);
c10::IValue with_items(const c10::IValue& container, Items items);

bool holds_traced_number(const c10::IValue& value);

std::shared_ptr<const Signature> signature_of(const c10::FunctionSchema& schema);

// The positions of the arguments that the operator writes to.
Ints written_arguments(const c10::FunctionSchema& schema);

// The overload that returns what this out= overload writes; null if there is none.
const c10::FunctionSchema* without_out_arguments(const c10::FunctionSchema& schema);

// An argument as constant nodes. Tensors, also those in lists, go through `resolve`.
Value import_value(const aten::Writer& out, const c10::IValue& value,
                   const TensorResolver& resolve);

// The defined tensors in a value, through lists and tuples.
void collect_tensors(const c10::IValue& value, AtenTensors& tensors);
AtenTensors tensors_in(c10::ArrayRef<c10::IValue> values);

// Unknown for a tensor that the IR cannot describe.
Type traced_type(const at::Tensor& tensor);

}  // namespace symport
