// PyTorch trusts the indices of a sparse tensor, and its kernels write wherever they point. A probe
// may well have fewer nodes than its edges name, so there the constructor is made to raise.
#pragma once

#include <ATen/record_function.h>

#include <optional>

namespace symport::sparse {

// While it lives, PyTorch checks all its invariants if this call has an index out of range.
class IndexCheck final : public at::ObserverContext {
 public:
  IndexCheck(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);
  IndexCheck(const IndexCheck&) = delete;
  IndexCheck& operator=(const IndexCheck&) = delete;
  ~IndexCheck() override;

 private:
  bool is_on_ = false;
  std::optional<bool> before_;
};

// For each constructor that this thread calls and no recorder sees, until the callback is removed.
at::CallbackHandle check_indices();

}  // namespace symport::sparse
