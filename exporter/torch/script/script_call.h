#pragma once

#include <ATen/core/function.h>

#include "exporter/torch/schemas.h"

namespace symport {

// What the import of scripted code asks of the recorder, which is otherwise paused meanwhile.
struct ScriptHost {
  Graph*& graph;  // where the recorder appends
  TensorResolver value_of;
  std::function<void(const at::Tensor&, Value)> bind;
  std::function<void(const at::Tensor&)> before_write;
  std::function<c10::IValue(const c10::IValue&)> with_traced_numbers;
  // A number of the graph, for code outside.
  std::function<c10::IValue(Value, const c10::Scalar& hint)> number;
  std::function<bool(const std::string& op)> keeps_whole;
  // Runs the code with recording on.
  std::function<void(const std::function<void()>&)> record;
  std::function<std::shared_ptr<const Origin>(Origin)> share;
};

// Runs a TorchScript function and appends its nodes, with both sides of each branch and the body of
// each loop. The tensors of the result are bound to their values.
c10::IValue call_script(torch::jit::Function& function, const std::vector<c10::IValue>& arguments,
                        const ScriptHost& host, const Origin& caller);

}  // namespace symport
