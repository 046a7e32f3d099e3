#pragma once

#include <unordered_map>

#include "kernels/tensors.h"

namespace symport {

// All of it, as a tensor of bytes.
at::Tensor bytes_of(const c10::Storage& storage);

// A hash of all the memory that the tensor is a view of.
size_t fingerprint(const at::Tensor& tensor);

// Notices writes that no operator made, such as a kernel's through a pointer. If no watched byte
// ever changes between operators, then replaying the operators gives the same results.
class MemoryWatch {
 public:
  // The present contents are explained.
  void accept(const at::Tensor& tensor);
  void forget(const at::Tensor& tensor);
  bool is_watched(const at::Tensor& tensor) const;
  // Whether the memory is watched and has changed since it was accepted.
  bool has_changed(const at::Tensor& tensor) const;
  // The same of any memory that is still alive. All of it is accepted afterwards.
  bool any_has_changed();
  void clear() { watched_.clear(); }

  // Fills uninitialised memory, which may hold an earlier run's answer and so hide a write.
  static void poison(const at::Tensor& tensor);

 private:
  struct Watched {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    size_t fingerprint;
  };
  std::unordered_map<const c10::StorageImpl*, Watched> watched_;
};

// Null for a tensor without ordinary memory.
const c10::StorageImpl* storage_of(const at::Tensor& tensor);

}  // namespace symport
