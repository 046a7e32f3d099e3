// A sparse tensor as dense ones. Each function here calls ordinary operators with symbolic sizes,
// so a recorder sees it as it would the model's own code.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace symport::sparse {

using Sizes = std::vector<c10::SymInt>;

// In either sorted order, no place has two entries. Only a matrix is ever ByColumns.
enum class Order : uint8_t { Unsorted, ByRows, ByColumns };

// How much is known to be as in PyTorch's own tensor.
enum class Fidelity : uint8_t {
  Elements,  // the dense tensor that it stands for
  Pattern,   // also which places have an entry, be it a zero
  Entries,   // also the order of the entries, and which of them repeat a place
};

struct Entries {
  at::Tensor indices;  // int64, [sparse axes, entries]
  at::Tensor values;   // [entries, dense axes...]
  Sizes sizes;
  Order order = Order::Unsorted;
  Fidelity fidelity = Fidelity::Entries;

  int64_t rank() const { return std::ssize(sizes); }
  int64_t sparse_rank() const { return rank() - (values.dim() - 1); }
  // The axis of `values` for a dense axis.
  int64_t values_axis(int64_t axis) const { return axis - sparse_rank() + 1; }
  Entries with_values(at::Tensor other) const;
  Entries at_most(Fidelity most) const;
};

inline bool is_sparse(const at::Tensor& x) {
  return x.layout() != at::kStrided && x.layout() != at::kMkldnn && x.layout() != at::kJagged;
}

// The values of a tensor of any sparse layout, in its own memory.
at::Tensor stored_values(const at::Tensor& x);
// COO, or one CSR or CSC matrix. The members of any other are not those of its Entries.
bool has_plain_members(const at::Tensor& x);

// Those of a tensor that PyTorch holds.
Entries entries_of(const at::Tensor& x);
Entries from_dense(const at::Tensor& x, int64_t sparse_rank);
// Of a CSR matrix, or with `by_columns` of a CSC one.
Entries from_compressed(const at::Tensor& starts, const at::Tensor& others,
                        const at::Tensor& values, Sizes sizes, bool by_columns);
at::Tensor to_dense(const Entries& x);

// Sorts the entries, and adds those of one place.
Entries coalesced(const Entries& x);
// Sparse axes must stay before dense ones.
Entries permuted(const Entries& x, const std::vector<int64_t>& axes);
Entries transposed(const Entries& matrix);
Entries with_sparse_axis(const Entries& x, int64_t axis);
// Each entry keeps its other indices, so places may repeat.
Entries without_sparse_axis(const Entries& x, int64_t axis);
Entries selected(const Entries& x, int64_t axis, const at::Tensor& index);
Entries concatenated(const std::vector<Entries>& parts, int64_t axis);

// The elements of a dense tensor that broadcasts to x, at the entries of x.
at::Tensor sampled(const at::Tensor& dense, const Entries& x);
Entries added(const Entries& a, const Entries& b);
Entries multiplied(const Entries& a, const Entries& b);
// Places without an entry take no part.
Entries softmax(const Entries& x, int64_t axis, bool takes_log);

// A sparse matrix, or a batch of them, times dense ones or a vector. `reduce` is as in
// scatter_reduce.
at::Tensor product(const Entries& a, const at::Tensor& b, std::string_view reduce = "sum");
at::Tensor product(const at::Tensor& a, const Entries& b);
Entries product(const Entries& a, const Entries& b);

}  // namespace symport::sparse
