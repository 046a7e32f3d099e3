// Tensors that tell what is read of them outside PyTorch's operators.
#pragma once

#include <c10/core/TensorImpl.h>

#include "kernels/tensors.h"

namespace symport {

class TensorObserver {
 public:
  // Null while reads on this thread are nobody's concern, as inside an operator.
  static TensorObserver* current();
  static TensorObserver* exchange(TensorObserver* observer);

  // Python gets these, and so does C++ that asks for symbolic integers.
  virtual c10::SymIntArrayRef traced_sizes(const c10::TensorImpl& tensor) = 0;
  virtual c10::SymIntArrayRef traced_strides(const c10::TensorImpl& tensor) = 0;
  virtual c10::SymInt traced_count(const c10::TensorImpl& tensor) = 0;

  static constexpr int64_t kAllAxes = -1;
  virtual void note_size(const c10::TensorImpl& tensor, int64_t axis) = 0;
  virtual void note_pointer(const c10::TensorImpl& tensor) = 0;
  // PyTorch copies a tensor's header in several places without the dispatcher.
  virtual void note_copy(const c10::TensorImpl& tensor, const at::Tensor& copy) = 0;

 protected:
  ~TensorObserver() = default;
};

// The tensor keeps its identity, its memory and its place in autograd. Only dense, quantized
// and sparse tensors can be watched; any other is left alone.
void watch(c10::TensorImpl& tensor);
void unwatch(c10::TensorImpl& tensor);

// While it lives, these tensors are ordinary ones, which an operator may resize.
class Unwatched {
 public:
  explicit Unwatched(const AtenTensors& tensors);
  Unwatched(const Unwatched&) = delete;
  Unwatched& operator=(const Unwatched&) = delete;
  ~Unwatched();

 private:
  std::vector<c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>> watched_;
};

}  // namespace symport
