#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {

Shape batch_of(Value a) { return sizes_between(a, 0, a.rank() - 2); }

Expr row_numbers(const Expr& a) { return counting(a.builder(), a.dim(-2)).trailing(1); }
Expr column_numbers(const Expr& a) { return counting(a.builder(), a.dim(-1)); }

Expr row(const Expr& a, Value index) { return a.gather(-2, a.with(index).trailing(1)); }
Expr column(const Expr& a, Value index) { return a.gather(-1, a.with(index).trailing(1)); }

Expr rows_in_order(const Expr& a, const Expr& order) {
  return a.take_along(-2, order.expand(with_last_sizes(a, {order.dim(-2), a.dim(-1)})));
}

Expr exchanged(const Expr& order, const Expr& a, const Expr& b) {
  return where(order == a, b, where(order == b, a, order));
}

Expr identity(Builder& g, const Dim& rows, const Dim& columns, DType dtype) {
  return (counting(g, rows).trailing(1) == counting(g, columns)).to(dtype);
}

Expr diagonal(const Expr& a) {
  return a.merged(-2, -1).gather(
      -1, counting(a.builder(), min(a.dim(-2), a.dim(-1))) * (a.dim(-1) + 1));
}

Expr lower_triangle(const Expr& a) { return where(row_numbers(a) < column_numbers(a), 0, a); }

Expr mirrored(const Expr& a) {
  const Expr square = a.with_shape(with_last_sizes(a, {a.dim(-1), a.dim(-1)}));
  return where(row_numbers(square) < column_numbers(square), square.transposed(), square);
}

Expr batched_with(const Expr& b, Value a) {
  return b.expand(joined(broadcast(batch_of(a), batch_of(b)), last_sizes(b, 2)));
}

Expr largest(const Expr& x) {
  const Expr zero = filled(x.builder(), with_last_sizes(x, {1}), 0, x.dtype());
  return join({zero, x}, -1).amax({-1});
}

Expr first_failure(const Expr& failed) {
  const Expr none = filled(failed.builder(), with_last_sizes(failed, {1}), 0, DType::Float32);
  return join({none, failed.to(DType::Float32)}, -1).argmax(-1).to(DType::Int32);
}

bool holds_vectors(const Call& call, Value a, Value b) {
  if (b.rank() == 1) return true;
  if (b.rank() != a.rank() - 1) return false;
  for (int64_t axis = b.rank() - 1; axis >= 0; --axis) {
    if (!call.decide_equal(a.dim(axis), b.dim(axis))) return false;
  }
  return true;
}

}  // namespace symport::linalg
