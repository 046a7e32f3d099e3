// What each of PyTorch's operators does with sparse tensors, in terms of their entries.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <variant>

#include "exporter/torch/sparse/entries.h"

namespace symport::sparse {

struct Call {
  const c10::OperatorHandle& op;
  // As the program gave them, and with their traced numbers in plain sight.
  std::vector<c10::IValue> given;
  std::vector<c10::IValue> traced;
  std::function<Entries(const at::Tensor&)> entries;
  // PyTorch's own first result, which tells its layout and type. Undefined for a write.
  at::Tensor like = {};

  // Without "aten::".
  std::string name() const { return op.schema().name().substr(6); }
};

// Whether the operator makes a sparse tensor of dense ones, or of nothing.
bool is_constructor(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);

// The result, with the layout and the type of `call.like`.
std::variant<at::Tensor, Entries> compute(const Call& call);

// The entries of the first argument after an operator that writes to it.
Entries compute_in_place(const Call& call);

// Calls the operator with each sparse argument made dense.
std::vector<c10::IValue> call_on_dense(const Call& call);

}  // namespace symport::sparse
