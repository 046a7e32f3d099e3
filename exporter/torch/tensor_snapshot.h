#pragma once

#include <unordered_map>

#include "kernels/tensors.h"

namespace symport {

// Tensors as they were: their elements, the memory that they view, and what autograd has on them.
// Elements are copied just before this thread first writes to them, so most weights never are.
class TensorSnapshot {
 public:
  TensorSnapshot() = default;
  TensorSnapshot(const TensorSnapshot&) = delete;
  TensorSnapshot& operator=(const TensorSnapshot&) = delete;
  ~TensorSnapshot() { end(); }

  // Writes are seen between these two calls. The second forgets all tensors.
  void begin();
  void end();

  // Takes the tensor as it is now. Its gradient is set aside until a restore, as a backward pass
  // would add to it.
  void add(const at::Tensor& tensor, bool is_parameter);
  void restore() const;

  // For a write that no operator makes, such as one through NumPy.
  static void before_write(const at::Tensor& tensor);

  // While code runs that may write to these tensors through pointers. Copies that prove needless
  // are then dropped.
  class Loan {
   public:
    Loan(const AtenTensors& tensors, bool with_parameters);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

   private:
    std::vector<std::pair<TensorSnapshot*, const c10::StorageImpl*>> copied_;
  };

  // Whether a snapshot of this thread has the tensor's memory, and no copy of it yet.
  static bool is_unsaved(const at::Tensor& tensor);

 private:
  struct Memory {
    c10::Storage storage;
    bool is_parameter;
    at::Tensor copy = {};
  };
  struct Entry {
    at::Tensor tensor;
    at::Tensor view;  // undefined if it has no ordinary memory
    at::Tensor gradient;
    bool is_leaf;
    bool requires_grad;
    uint32_t version;
  };

  Memory* unsaved(const at::Tensor& tensor);
  void put_back(const Entry& entry) const;

  std::unordered_map<const c10::StorageImpl*, Memory> memories_;
  std::unordered_map<const c10::TensorImpl*, Entry> entries_;
  uint64_t callback_ = 0;
};

}  // namespace symport
