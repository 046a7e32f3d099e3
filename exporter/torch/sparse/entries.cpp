#include "exporter/torch/sparse/entries.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>

namespace symport::sparse {
namespace {

Sizes with_size(const at::Tensor& x, int64_t axis, const c10::SymInt& size) {
  Sizes sizes = x.sym_sizes().vec();
  sizes[axis] = size;
  return sizes;
}

// A vector, with axes of size 1 after it up to this rank.
at::Tensor aligned(at::Tensor vector, int64_t rank) {
  while (vector.dim() < rank) vector = vector.unsqueeze(-1);
  return vector;
}

// Row i of the result reduces the rows of `x` whose group is i, and is zero if there are none.
at::Tensor reduced(const at::Tensor& x, const at::Tensor& groups, const c10::SymInt& count,
                   std::string_view reduce = "sum") {
  const at::Tensor zeros = x.new_zeros_symint(with_size(x, 0, count));
  if (reduce == "sum") return zeros.index_add(0, groups, x);
  return zeros.scatter_reduce(0, aligned(groups, x.dim()).expand_as(x), x, reduce, false);
}

// Each entry's place among the sparse axes, in row-major order.
at::Tensor offsets(const Entries& x) {
  if (x.sparse_rank() == 0) return x.indices.new_zeros_symint({x.values.sym_size(0)});
  at::Tensor offset = x.indices.select(0, 0);
  for (int64_t axis = 1; axis < x.sparse_rank(); ++axis)
    offset = offset * c10::Scalar(x.sizes[axis]) + x.indices.select(0, axis);
  return offset;
}

struct Groups {
  at::Tensor of_entries;
  c10::SymInt count;
};

Groups by_place(const Entries& x) {
  const auto [distinct, inverse] = at::_unique(offsets(x), true, true);
  return {inverse, distinct.sym_size(0)};
}

// The pairs of places at which two vectors of integers are equal, in the order of the first.
std::pair<at::Tensor, at::Tensor> matches(const at::Tensor& wanted, const at::Tensor& keys) {
  const auto [sorted, order] = keys.sort(std::optional(true), 0);
  const at::Tensor dense = wanted.contiguous();
  const at::Tensor ends = at::searchsorted(sorted, dense, false, true);
  const at::Tensor counts = ends - at::searchsorted(sorted, dense);
  const at::Tensor first = at::repeat_interleave(counts);
  const at::Tensor steps = at::arange(c10::Scalar(first.sym_size(0)), first.options());
  return {first, order.index_select(0, (ends - counts.cumsum(0)).index_select(0, first) + steps)};
}

// `indices` with `rows` in the place of those from `first` up to `end`.
at::Tensor spliced(const Entries& x, int64_t first, int64_t end, std::vector<at::Tensor> rows) {
  for (int64_t axis = 0; axis < x.sparse_rank(); ++axis) {
    if (axis < first) rows.insert(rows.begin() + axis, x.indices.select(0, axis));
    if (axis >= end) rows.push_back(x.indices.select(0, axis));
  }
  return rows.empty() ? x.indices.slice(0, 0, 0) : at::stack(rows);
}

Entries taken(const Entries& x, const at::Tensor& entries) {
  return {x.indices.index_select(1, entries), x.values.index_select(0, entries), x.sizes,
          Order::Unsorted, std::min(x.fidelity, Fidelity::Pattern)};
}

// A guard, which becomes a check in the file unless the sizes prove it.
void require_equal(const c10::SymInt& a, const c10::SymInt& b) {
  TORCH_CHECK(a == b, "the sizes of two sparse tensors differ");
}

void require_equal(const Sizes& a, const Sizes& b) {
  for (size_t axis = 0; axis < a.size(); ++axis) require_equal(a[axis], b[axis]);
}

// PyTorch adds 16-bit floats up in float32.
at::Tensor widened(const at::Tensor& x) {
  return at::isReducedFloatingType(x.scalar_type()) ? x.to(at::kFloat) : x;
}

}  // namespace

Entries Entries::with_values(at::Tensor other) const {
  return {indices, std::move(other), sizes, order, fidelity};
}

Entries Entries::at_most(Fidelity most) const {
  return {indices, values, sizes, order, std::min(fidelity, most)};
}

at::Tensor stored_values(const at::Tensor& x) {
  const at::NoGradGuard no_gradients;
  return x.is_sparse() ? x._values() : x.values().detach();
}

bool has_plain_members(const at::Tensor& x) {
  return x.is_sparse() || ((x.layout() == at::kSparseCsr || x.layout() == at::kSparseCsc) &&
                           x.dim() - x.dense_dim() == 2);
}

Entries entries_of(const at::Tensor& x) {
  if (!has_plain_members(x))
    return from_dense(x.to_dense(), x.dim() - x.dense_dim()).at_most(Fidelity::Elements);
  const Sizes sizes = x.sym_sizes().vec();
  if (x.is_sparse()) {
    return {x._indices(), stored_values(x), sizes,
            x.is_coalesced() ? Order::ByRows : Order::Unsorted};
  }
  return x.layout() == at::kSparseCsr
             ? from_compressed(x.crow_indices(), x.col_indices(), stored_values(x), sizes, false)
             : from_compressed(x.ccol_indices(), x.row_indices(), stored_values(x), sizes, true);
}

Entries from_dense(const at::Tensor& x, int64_t sparse_rank) {
  at::Tensor is_stored = x.ne(0);
  if (sparse_rank < x.dim()) is_stored = is_stored.flatten(sparse_rank).any(-1);
  Entries result{is_stored.nonzero().t(), {}, x.sym_sizes().vec(), Order::ByRows};
  c10::List<std::optional<at::Tensor>> index;
  for (int64_t axis = 0; axis < sparse_rank; ++axis)
    index.push_back(result.indices.select(0, axis));
  if (sparse_rank == 0) index.push_back(is_stored);
  result.values = x.index(index);
  return result;
}

Entries from_compressed(const at::Tensor& starts, const at::Tensor& others,
                        const at::Tensor& values, Sizes sizes, bool by_columns) {
  return {at::_convert_indices_from_csr_to_coo(starts, others, false, by_columns), values,
          std::move(sizes), by_columns ? Order::ByColumns : Order::ByRows};
}

at::Tensor to_dense(const Entries& x) {
  c10::SymInt places = 1;
  for (int64_t axis = 0; axis < x.sparse_rank(); ++axis) places *= x.sizes[axis];
  return reduced(x.values, offsets(x), places).view_symint(x.sizes);
}

Entries coalesced(const Entries& x) {
  if (x.order == Order::ByRows) return x;
  const auto [groups, count] = by_place(x);
  const at::Tensor indices = x.indices.new_zeros_symint({x.sparse_rank(), count})
                                 .scatter(1, groups.expand_as(x.indices), x.indices);
  return {indices, reduced(x.values, groups, count), x.sizes, Order::ByRows, x.fidelity};
}

Entries permuted(const Entries& x, const std::vector<int64_t>& axes) {
  Entries result = x;
  std::vector<at::Tensor> rows;
  std::vector<int64_t> dense_axes{0};
  for (int64_t i = 0; i < x.rank(); ++i) {
    result.sizes[i] = x.sizes[axes[i]];
    i < x.sparse_rank() ? rows.push_back(x.indices.select(0, axes[i]))
                        : dense_axes.push_back(x.values_axis(axes[i]));
  }
  if (!std::ranges::is_sorted(dense_axes)) result.values = x.values.permute(dense_axes);
  if (std::is_sorted(axes.begin(), axes.begin() + x.sparse_rank())) return result;
  result.indices = at::stack(rows);
  result.order = x.sparse_rank() != 2 || x.order == Order::Unsorted ? Order::Unsorted
                 : x.order == Order::ByRows                         ? Order::ByColumns
                                                                    : Order::ByRows;
  return result;
}

Entries transposed(const Entries& matrix) {
  std::vector<int64_t> axes(matrix.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[0], axes[1]);
  return permuted(matrix, axes);
}

Entries with_sparse_axis(const Entries& x, int64_t axis) {
  Entries result = x;
  result.indices = spliced(x, axis, axis, {x.indices.new_zeros_symint({x.values.sym_size(0)})});
  result.sizes.insert(result.sizes.begin() + axis, 1);
  if (x.order == Order::ByColumns) result.order = Order::Unsorted;
  return result;
}

Entries without_sparse_axis(const Entries& x, int64_t axis) {
  Entries result{spliced(x, axis, axis + 1, {}), x.values, x.sizes, Order::Unsorted, x.fidelity};
  result.sizes.erase(result.sizes.begin() + axis);
  return result;
}

Entries selected(const Entries& x, int64_t axis, const at::Tensor& index) {
  Entries result = x;
  if (axis >= x.sparse_rank()) {
    result.values = x.values.index_select(x.values_axis(axis), index);
  } else {
    // The lookup wraps a negative index around, and raises for one that is out of range.
    const at::Tensor all = at::arange(c10::Scalar(x.sizes[axis]), x.indices.options());
    const auto [places, entries] = matches(all.index({index}), x.indices.select(0, axis));
    result = taken(x, entries);
    result.indices = spliced(result, axis, axis + 1, {places});
  }
  result.sizes[axis] = index.sym_size(0);
  return result;
}

Entries concatenated(const std::vector<Entries>& parts, int64_t axis) {
  Entries result{{}, {}, parts.front().sizes};
  std::vector<at::Tensor> indices;
  std::vector<at::Tensor> values;
  c10::SymInt end = 0;
  for (const Entries& part : parts) {
    result.sizes[axis] = part.sizes[axis];
    require_equal(result.sizes, part.sizes);
    indices.push_back(
        spliced(part, axis, axis + 1, {part.indices.select(0, axis) + c10::Scalar(end)}));
    values.push_back(part.values);
    end += part.sizes[axis];
    result.fidelity = std::min(result.fidelity, part.fidelity);
  }
  result.sizes[axis] = end;
  result.indices = at::cat(indices, 1);
  result.values = at::cat(values);
  return result;
}

at::Tensor sampled(const at::Tensor& dense, const Entries& x) {
  at::Tensor table = dense;
  while (table.dim() < x.rank()) table = table.unsqueeze(0);
  c10::List<std::optional<at::Tensor>> index;
  for (int64_t axis = 0; axis < x.sparse_rank(); ++axis)
    index.push_back(x.indices.select(0, axis).clamp_max(c10::Scalar(table.sym_size(axis) - 1)));
  return table.index(index);
}

// PyTorch merges the two lists as if they were sorted.
Entries added(const Entries& a, const Entries& b) {
  require_equal(a.sizes, b.sizes);
  const Entries both{at::cat({a.indices, b.indices}, 1), at::cat({a.values, b.values}), a.sizes,
                     Order::Unsorted, std::min({a.fidelity, b.fidelity, Fidelity::Pattern})};
  return a.order == Order::ByRows && b.order == Order::ByRows ? coalesced(both) : both;
}

Entries multiplied(const Entries& a, const Entries& b) {
  require_equal(a.sizes, b.sizes);
  const auto [of_a, of_b] = matches(offsets(a), offsets(b));
  Entries result = taken(a, of_a).at_most(b.fidelity);
  result.values = result.values * b.values.index_select(0, of_b);
  if (a.order == Order::ByRows && b.order == Order::ByRows) result.order = Order::ByRows;
  return result;
}

Entries softmax(const Entries& given, int64_t axis, bool takes_log) {
  const Entries x = coalesced(given);
  if (axis >= x.sparse_rank()) {
    return x.with_values(takes_log ? x.values.log_softmax(x.values_axis(axis))
                                   : x.values.softmax(x.values_axis(axis)));
  }
  const Groups rows = by_place(without_sparse_axis(x, axis));
  const auto of_rows = [&](const at::Tensor& values, std::string_view reduce) {
    return reduced(values, rows.of_entries, rows.count, reduce).index_select(0, rows.of_entries);
  };
  const at::Tensor shifted = x.values - of_rows(x.values, "amax");
  const at::Tensor weights = shifted.exp();
  const at::Tensor sums = of_rows(weights, "sum");
  return x.with_values(takes_log ? shifted - sums.log() : weights / sums);
}

// Unflattening an axis to one size raises unless it has that size.
at::Tensor product(const Entries& a, const at::Tensor& b, std::string_view reduce) {
  if (a.rank() == 3) {
    const c10::SymInt& count = a.sizes[0];
    const auto within_batch = [&](int64_t axis) {
      return a.indices.select(0, 0) * c10::Scalar(a.sizes[axis]) + a.indices.select(0, axis);
    };
    const Entries blocks{at::stack({within_batch(1), within_batch(2)}),
                         a.values,
                         {count * a.sizes[1], count * a.sizes[2]}};
    return product(blocks, b.unflatten_symint(0, {count}).flatten(0, 1))
        .unflatten_symint(0, {count, a.sizes[1]});
  }
  const at::Tensor rows =
      widened(b).unflatten_symint(0, {a.sizes[1]}).index_select(0, a.indices.select(0, 1));
  return reduced(rows * aligned(widened(a.values), b.dim()), a.indices.select(0, 0), a.sizes[0],
                 reduce);
}

at::Tensor product(const at::Tensor& a, const Entries& b) {
  const int64_t last = a.dim() - 1;
  const at::Tensor terms =
      widened(a).unflatten_symint(last, {b.sizes[0]}).index_select(last, b.indices.select(0, 0)) *
      widened(b.values);
  return terms.new_zeros_symint(with_size(terms, last, b.sizes[1]))
      .index_add(last, b.indices.select(0, 1), terms);
}

Entries product(const Entries& a, const Entries& b) {
  require_equal(a.sizes[1], b.sizes[0]);
  const auto [of_a, of_b] = matches(a.indices.select(0, 1), b.indices.select(0, 0));
  const Entries left = taken(a, of_a);
  const Entries right = taken(b, of_b);
  return coalesced({at::stack({left.indices.select(0, 0), right.indices.select(0, 1)}),
                    left.values * right.values,
                    {a.sizes[0], b.sizes[1]},
                    Order::Unsorted,
                    std::min(left.fidelity, right.fidelity)});
}

}  // namespace symport::sparse
