#include "exporter/torch/tensor_table.h"

#include <ATen/ATen.h>

#include <algorithm>

#include <ranges>
#include "exporter/torch/memory_watch.h"
#include "exporter/torch/watched.h"

namespace symport {

TensorTable::~TensorTable() {
  for (const auto& [key, handle] : handles_) {
    if (const auto tensor = handle.tensor.lock()) unwatch(*tensor);
  }
  for (const Memory* memory : written_) {
    const Constant& constant = memory->constants.front();
    constant.live.copy_(*constant.first_contents);
  }
}

TensorTable::Handle* TensorTable::find(const c10::TensorImpl& tensor) {
  const auto found = handles_.find(&tensor);
  return found == handles_.end() ? nullptr : &found->second;
}

void TensorTable::name(const at::Tensor& tensor, Value value) {
  if (const Handle* old = bodies_.empty() ? nullptr : find(*tensor.unsafeGetTensorImpl());
      old && (old->value.constant() || old->value.id() < bodies_.back().first_id))
    bodies_.back().renamed.emplace_back(tensor.unsafeGetTensorImpl(), old->value);
  handles_.insert_or_assign(tensor.unsafeGetTensorImpl(),
                            Handle{decltype(Handle::tensor)(tensor.getIntrusivePtr()), value});
  if (!value.constant()) watch(*tensor.unsafeGetTensorImpl());
}

bool TensorTable::is_unwritten_constant(const at::Tensor& tensor) {
  return value_of(tensor).constant() && !(find_memory(tensor) && find_memory(tensor)->is_written);
}

TensorTable::Memory* TensorTable::find_memory(const at::Tensor& tensor) {
  const auto found = memories_.find(storage_of(tensor));
  return found == memories_.end() ? nullptr : &found->second;
}

bool TensorTable::is_constant(const at::Tensor& tensor) const {
  const auto found = memories_.find(storage_of(tensor));
  return found != memories_.end() && !found->second.constants.empty();
}

void TensorTable::add_weight(const NamedTensor& weight) {
  if (!is_known(weight.tensor) && !weight.tensor.is_quantized() &&
      traced_type(weight.tensor).is_known_tensor()) {
    add_constant(weight.tensor, weight.name);
  }
}

void TensorTable::bind(const at::Tensor& tensor, Value value) {
  name(tensor, value);
  const c10::StorageImpl* key = storage_of(tensor);
  if (!key || tensor.is_nested()) return;
  Memory& memory = memories_.try_emplace(key, tensor.storage().getWeakStorageImpl()).first->second;
  memory.views.push_back({tensor.sizes().vec(), tensor.strides().vec(), tensor.storage_offset(),
                          tensor.scalar_type(), value});
  if (!bodies_.empty()) bodies_.back().viewed.push_back(&memory);
}

void TensorTable::leave_body() {
  const Body& body = bodies_.back();
  for (const auto& [key, value] : body.renamed | std::views::reverse) {
    Handle& handle = handles_.at(key);
    handle.value = value;
    handle.sizes = {};
  }
  for (Memory* memory : body.viewed) {
    std::erase_if(memory->views, [&](const View& view) {
      return !view.value.constant() && view.value.id() >= body.first_id;
    });
  }
  bodies_.pop_back();
}

void TensorTable::add_stray(const at::Tensor& tensor) {
  strays_.try_emplace(tensor.unsafeGetTensorImpl(), tensor.getIntrusivePtr());
}

void TensorTable::name_list(const AtenTensors& items, Value list) {
  Identities key;
  for (const at::Tensor& item : items) {
    add_stray(item);
    key.push_back(item.unsafeGetTensorImpl());
  }
  if (!key.empty()) lists_[key] = list;
}

Value TensorTable::find_list(const AtenTensors& items) const {
  Identities key;
  for (const at::Tensor& item : items) key.push_back(item.unsafeGetTensorImpl());
  const auto found = lists_.find(key);
  return found == lists_.end() ? Value() : found->second;
}

Value TensorTable::value_of(const at::Tensor& tensor) {
  if (const Handle* known = find(*tensor.unsafeGetTensorImpl())) {
    // Such a value has only the tensor's sizes. See record_sparse.cpp.
    if (tensor.layout() != at::kStrided && known->value.type().has_shape)
      unsupported(
          "a file cannot pass a sparse tensor on. Use its to_dense(), or its indices() and "
          "values()");
    return known->value;
  }
  if (strays_.contains(tensor.unsafeGetTensorImpl())) {
    unsupported(
        "it reads a tensor that a loop has made, and that has come here in a way that symport "
        "cannot follow. Keep the loop's results in local variables, lists or attributes");
  }
  const Memory* memory = find_memory(tensor);
  if (!memory) return add_constant(tensor, {});
  for (auto view = memory->views.rbegin(); view != memory->views.rend(); ++view) {
    if (tensor.sizes() == view->sizes && tensor.strides() == view->strides &&
        tensor.storage_offset() == view->offset && tensor.scalar_type() == view->dtype) {
      name(tensor, view->value);
      return view->value;
    }
  }
  if (memory->constants.empty() || memory->is_written) {
    unsupported("a tensor shares memory with another, and no operator that was traced says how");
  }
  return add_constant(tensor, {});
}

Value TensorTable::first_value_of(const at::Tensor& weight) {
  const Memory* memory = find_memory(weight);
  return memory && memory->is_written ? memory->constants.front().value : value_of(weight);
}

Value TensorTable::add_constant(const at::Tensor& tensor, const std::string& name) {
  const Type type = traced_type(tensor);
  if (!type.is_known_tensor() || tensor.is_meta() || tensor.is_quantized()) {
    unsupported("the model uses a tensor of kind {}, which ONNX cannot store", tensor.toString());
  }
  // Its own handle, since an in-place operator may reshape the model's.
  auto contents = std::make_shared<at::Tensor>(tensor.variable_data());
  const Tensor constant =
      from_recipe(type.dtype, tensor.sizes().vec(), [contents] { return *contents; });
  // Named at first, since equal unnamed constants would be one value, and a write changes only one.
  const Value value = trace_.model->constant(constant, "constant");
  value.set_name(name);
  bind(tensor, value);
  if (Memory* memory = find_memory(tensor))
    memory->constants.push_back({value, tensor, *contents, contents});
  return value;
}

void TensorTable::before_write(const at::Tensor& tensor) {
  Memory* memory = find_memory(tensor);
  if (!memory || memory->constants.empty() || memory->is_written) return;
  if (memory->constants.size() > 1) {
    unsupported("a write to memory that several of the model's tensors share");
  }
  Constant& constant = memory->constants.front();
  *constant.first_contents = constant.live.clone();
  memory->is_written = true;
  written_.push_back(memory);
}

void TensorTable::set_data(const at::Tensor& tensor, const at::Tensor& source) {
  const Value value = value_of(source);
  const Value before = first_value_of(tensor);
  const auto is_it = [&](const Written& each) { return each.tensor.is_same(tensor); };
  if (before.constant() && std::ranges::none_of(reassigned_, is_it))
    reassigned_.push_back({before.name(), before, tensor});
  const Unwatched plain({tensor, source});
  tensor.set_data(source);
  bind(tensor, value);
}

std::vector<TensorTable::Written> TensorTable::written_constants() const {
  std::vector<Written> written = reassigned_;
  for (const Memory* memory : written_) {
    const Constant& constant = memory->constants.front();
    if (std::ranges::count(reassigned_, constant.value, &Written::value)) continue;
    written.push_back({constant.value.name(), constant.value, constant.live});
  }
  return written;
}

AtenTensors TensorTable::unwritten_constants() const {
  AtenTensors found;
  for (const auto& [key, memory] : memories_) {
    if (memory.is_written) continue;
    for (const Constant& constant : memory.constants) found.push_back(constant.given);
  }
  return found;
}

}  // namespace symport
