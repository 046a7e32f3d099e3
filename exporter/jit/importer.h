#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include <unordered_map>

#include "exporter/capture/schemas.h"

namespace symport {

// Turns TorchScript nodes into ATen-level nodes. Calls are inlined, and attributes of modules are
// read from the live objects.
class JitImporter {
 public:
  explicit JitImporter(TensorResolver resolve) : resolve_(std::move(resolve)) {}

  void bind(const torch::jit::Value* jit, Value value) { values_[jit] = value; }
  void bind_object(const torch::jit::Value* jit, c10::IValue object) {
    objects_[jit] = std::move(object);
  }
  // Absent for an object.
  Value find(const torch::jit::Value* jit) const;

  // Appends to `graph`. `caller` stands in where the node does not know its own source line.
  void import_node(torch::jit::Node& node, Graph& graph, const Origin& caller);

 private:
  Value value_of(const torch::jit::Value* jit, const aten::Writer& out) const;
  Values values_of(c10::ArrayRef<torch::jit::Value*> jit, const aten::Writer& out) const;
  void bind_constant(const torch::jit::Value* jit, const c10::IValue& value,
                     const aten::Writer& out);
  void inline_call(torch::jit::Node& node, Graph& graph, const Origin& origin);
  Graph& import_block(torch::jit::Block& block, Model& model, const Origin& origin);

  TensorResolver resolve_;
  bool inside_script_ = false;
  std::unordered_map<const torch::jit::Value*, Value> values_;
  std::unordered_map<const torch::jit::Value*, c10::IValue> objects_;
};

}  // namespace symport
