#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {

Expr operand_at(Builder& g, const Call& call, size_t position) {
  return {g, call.to_tensor(call.at(position))};
}

Shape batch_of(Value a) { return nn::sizes_between(a, 0, a.rank() - 2); }

Expr row_numbers(const Expr& a) { return counting(a.builder(), a.dim(-2)).trailing(1); }
Expr column_numbers(const Expr& a) { return counting(a.builder(), a.dim(-1)); }

Expr row(const Expr& a, Value index) { return a.gather(-2, a.with(index).trailing(1)); }
Expr column(const Expr& a, Value index) { return a.gather(-1, a.with(index).trailing(1)); }

Expr rows_in_order(const Expr& a, const Expr& order) {
  return a.take_along(-2, order.expand(with_last_sizes(a, {order.dim(-2), a.dim(-1)})));
}

Expr exchanged(const Expr& order, const Expr& a, const Expr& b) {
  return order.equals(a).where(b, order.equals(b).where(a, order));
}

Expr identity(Builder& g, const Dim& rows, const Dim& columns, DType dtype) {
  return counting(g, rows).trailing(1).equals(counting(g, columns)).to(dtype);
}

Expr diagonal(const Expr& a) {
  return a.merged(-2, -1).gather(
      -1, counting(a.builder(), min(a.dim(-2), a.dim(-1))) * (a.dim(-1) + 1));
}

Expr lower_triangle(const Expr& a) { return (row_numbers(a) < column_numbers(a)).where(0, a); }

Expr mirrored(const Expr& a) {
  const Expr square = a.with(a.builder().with_shape(a, with_last_sizes(a, {a.dim(-1), a.dim(-1)})));
  return (row_numbers(square) < column_numbers(square)).where(square.transposed(), square);
}

Expr batched_with(const Expr& b, Value a) {
  return b.expand(joined(broadcast(batch_of(a), batch_of(b)), nn::last_sizes(b, 2)));
}

Expr largest(const Expr& x) {
  const Value zero = filled(x.builder(), with_last_sizes(x, {1}), 0, x.dtype());
  return x.with(concat(x.builder(), {zero, x}, -1)).amax({-1});
}

Expr first_failure(const Expr& failed) {
  const Value none = filled(failed.builder(), with_last_sizes(failed, {1}), 0, DType::Float32);
  return failed.with(concat(failed.builder(), {none, failed.to(DType::Float32)}, -1))
      .argmax(-1)
      .to(DType::Int32);
}

bool holds_vectors(const Call& call, Value a, Value b) {
  if (b.rank() == 1) return true;
  if (b.rank() != a.rank() - 1) return false;
  for (int64_t axis = b.rank() - 1; axis >= 0; --axis) {
    if (!call.decide_equal(a.dim(axis), b.dim(axis))) return false;
  }
  return true;
}

Expr repeat(const Dim& count, const Expr& initial,
            const std::function<Expr(const Expr&, const Expr&)>& body) {
  return repeat(count, Exprs{initial},
                [&](const Expr& step, const Exprs& x) { return Exprs{body(step, x[0])}; })[0];
}

Exprs repeat(const Dim& count, const Exprs& initial,
             const std::function<Exprs(const Expr&, const Exprs&)>& body) {
  // The body would index an empty axis.
  if (count == 0) return initial;
  Builder& g = initial.front().builder();
  const auto wrapped = [&](const Values& values) {
    Exprs all;
    for (const Value value : values) all.emplace_back(g, value);
    return all;
  };
  return wrapped(g.loop(g.dim(count), {}, {initial.begin(), initial.end()},
                        [&](Value step, const Values& carried) {
                          Values next;
                          for (const Expr& x : body({g, step}, wrapped(carried)))
                            next.push_back(g.with_shape(x, initial[next.size()].shape()));
                          return Builder::Iteration{next};
                        }));
}

}  // namespace symport::linalg
