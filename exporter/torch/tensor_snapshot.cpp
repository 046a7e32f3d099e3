#include "exporter/torch/tensor_snapshot.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <cstring>

#include "exporter/torch/memory_watch.h"
#include "exporter/torch/recorder.h"
#include "exporter/torch/sparse/entries.h"

namespace symport {
namespace {

// A buffer of this size is copied at once, so that a bare extension's write is undone too.
constexpr size_t kSmall = 1 << 20;

// Empty in PyTorch's own threads, which are handed the callback too.
thread_local std::vector<TensorSnapshot*> watching;

// No recorder, tracer or observer sees what runs while it lives.
struct Unseen {
  Recorder::Paused paused;
  c10::impl::ForceDispatchKeyGuard plain{c10::default_included_set, c10::default_excluded_set};
  at::NoGradGuard no_gradients;
  at::DisableRecordFunctionGuard no_callbacks;
};

const c10::StorageImpl* memory_of(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.unsafeGetTensorImpl()->unsafe_storage().unsafeGetStorageImpl()
                          : nullptr;
}

bool is_ordinary(const at::Tensor& tensor) {
  return memory_of(tensor) && !tensor.is_meta() && !tensor.is_nested() &&
         !tensor.unsafeGetTensorImpl()->is_python_dispatch();
}

bool is_same_view(const at::Tensor& a, const at::Tensor& b) {
  return memory_of(a) == memory_of(b) && a.dtype() == b.dtype() && a.sizes() == b.sizes() &&
         a.strides() == b.strides() && a.storage_offset() == b.storage_offset();
}

bool holds(const c10::Storage& storage, const at::Tensor& copy) {
  if (storage.nbytes() != copy.nbytes()) return false;
  if (!copy.is_cpu()) return bytes_of(storage).equal(copy);
  return copy.numel() == 0 ||
         std::memcmp(storage.data(), copy.const_data_ptr(), copy.nbytes()) == 0;
}

struct Lending final : at::ObserverContext {
  explicit Lending(const AtenTensors& tensors) : loan(tensors, false) {}
  TensorSnapshot::Loan loan;
};

std::unique_ptr<at::ObserverContext> before_call(const at::RecordFunction& call) {
  if (watching.empty()) return nullptr;
  const AtenTensors tensors = tensors_in(call.inputs());
  if (std::ranges::none_of(tensors, &TensorSnapshot::is_unsaved)) return nullptr;
  const std::optional<c10::OperatorName> name = call.operator_name();
  if (const auto op = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt) {
    const std::vector<c10::Argument>& arguments = op->schema().arguments();
    for (size_t i = 0; i < std::min(arguments.size(), call.inputs().size()); ++i) {
      const c10::AliasInfo* alias = arguments[i].alias_info();
      // The schemas of batch normalization do not own up to their writes.
      if (!(alias && alias->isWrite()) && !arguments[i].name().starts_with("running_")) continue;
      std::ranges::for_each(tensors_in(call.inputs()[i]), &TensorSnapshot::before_write);
    }
  }
  // A Function or a library's operator may do anything with a buffer.
  return name && name->name.starts_with("aten::") ? nullptr : std::make_unique<Lending>(tensors);
}

}  // namespace

void TensorSnapshot::begin() {
  if (watching.empty()) {
    callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(before_call)
                                               .needsInputs(true)
                                               .scopes({at::RecordScope::FUNCTION}));
  }
  watching.push_back(this);
}

void TensorSnapshot::end() {
  std::erase(watching, this);
  if (callback_ != 0) at::removeCallback(std::exchange(callback_, 0));
  memories_.clear();
  entries_.clear();
}

void TensorSnapshot::add(const at::Tensor& tensor, bool is_parameter) {
  const Unseen unseen;
  const c10::VariableVersion& version = tensor.unsafeGetTensorImpl()->version_counter();
  const Entry entry{.tensor = tensor,
                    .view = is_ordinary(tensor) ? tensor.variable_data() : at::Tensor(),
                    .gradient = tensor.is_leaf() ? tensor.grad() : at::Tensor(),
                    .is_leaf = tensor.is_leaf(),
                    .requires_grad = tensor.requires_grad(),
                    .version = version.enabled() ? version.current_version() : 0};
  entries_.insert_or_assign(tensor.unsafeGetTensorImpl(), entry);
  if (entry.gradient.defined()) tensor.mutable_grad().reset();
  if (sparse::is_sparse(tensor)) add(sparse::stored_values(tensor), is_parameter);
  if (!entry.view.defined()) return;
  const c10::Storage& storage = tensor.storage();
  Memory& memory = memories_.try_emplace(memory_of(tensor), storage, is_parameter).first->second;
  if (!is_parameter && storage.nbytes() <= kSmall && !memory.copy.defined())
    memory.copy = bytes_of(storage).clone();
}

void TensorSnapshot::restore() const {
  const Unseen unseen;
  for (const auto& [key, memory] : memories_) {
    if (memory.copy.defined() && !holds(memory.storage, memory.copy))
      bytes_of(memory.storage).resize_as_(memory.copy).copy_(memory.copy);
  }
  for (const auto& [key, entry] : entries_) put_back(entry);
}

void TensorSnapshot::put_back(const Entry& entry) const {
  const at::Tensor& tensor = entry.tensor;
  if (entry.is_leaf && !tensor.is_leaf() && !tensor.is_view()) tensor.detach_();
  const bool is_leaf = entry.is_leaf && tensor.is_leaf();
  if (entry.view.defined() && !is_same_view(tensor, entry.view)) {
    if (is_leaf && tensor.requires_grad()) tensor.set_requires_grad(false);
    tensor.set_data(entry.view);
  }
  if (is_leaf && tensor.requires_grad() != entry.requires_grad)
    tensor.set_requires_grad(entry.requires_grad);
  if (is_leaf && !tensor.grad().is_same(entry.gradient)) tensor.mutable_grad() = entry.gradient;
  // A backward pass that is still to come would refuse a tensor whose count of writes has moved.
  c10::VariableVersion version = tensor.unsafeGetTensorImpl()->version_counter();
  if (entry.view.defined() && version.enabled() &&
      memories_.at(memory_of(entry.view)).copy.defined())
    version.set_version(entry.version);
}

TensorSnapshot::Memory* TensorSnapshot::unsaved(const at::Tensor& tensor) {
  const auto found = memories_.find(memory_of(tensor));
  return found == memories_.end() || found->second.copy.defined() ? nullptr : &found->second;
}

bool TensorSnapshot::is_unsaved(const at::Tensor& tensor) {
  return std::ranges::any_of(watching, [&](TensorSnapshot* each) { return each->unsaved(tensor); });
}

void TensorSnapshot::before_write(const at::Tensor& tensor) {
  at::Tensor copy;
  for (TensorSnapshot* snapshot : watching) {
    Memory* memory = snapshot->unsaved(tensor);
    if (!memory) continue;
    const Unseen unseen;
    if (!copy.defined()) copy = bytes_of(memory->storage).clone();
    memory->copy = copy;
  }
}

TensorSnapshot::Loan::Loan(const AtenTensors& tensors, bool with_parameters) {
  for (const at::Tensor& tensor : tensors) {
    const size_t before = copied_.size();
    for (TensorSnapshot* snapshot : watching) {
      const Memory* memory = snapshot->unsaved(tensor);
      if (memory && (with_parameters || !memory->is_parameter))
        copied_.emplace_back(snapshot, memory_of(tensor));
    }
    if (copied_.size() > before) before_write(tensor);
  }
}

TensorSnapshot::Loan::~Loan() {
  const Unseen unseen;
  for (const auto& [snapshot, key] : copied_) {
    Memory& memory = snapshot->memories_.find(key)->second;
    try {
      if (holds(memory.storage, memory.copy)) memory.copy.reset();
    } catch (const std::exception&) {
      continue;  // a device that has failed cannot be read, and the copy stays
    }
  }
}

}  // namespace symport
