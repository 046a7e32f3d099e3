
#include "symbolics/aten/linalg/families.h"
#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {
namespace {

struct Triangle {
  bool upper = false;
  bool unit_diagonal = false;
};

// Substitution. Only the named triangle of a is read.
Expr solve_triangle(const Expr& a, const Expr& b, const Triangle& shape) {
  const Expr rows = row_numbers(b);
  const Expr last = rows.like(a.dim(-1) - 1);
  return repeat(a.dim(-1), batched_with(b, a), [&](const Expr& step, const Expr& x) {
    const Expr k = shape.upper ? last - step : step;
    const Expr solved = shape.unit_diagonal ? row(x, k) : row(x, k) / row(column(a, k), k);
    const Expr is_pending = shape.upper ? rows < k : rows > k;
    return where(is_pending, x - column(a, k) * solved, where(rows == k, solved, x));
  });
}

Expr solve_transposed_lu(const Lu& lu, const Expr& b) {
  const Expr factors = lu.factors.transposed();
  const Expr x = solve_triangle(factors, solve_triangle(factors, b, {}),
                                {.upper = true, .unit_diagonal = true});
  const Expr places =
      (row_numbers(factors) == lu.order.transposed()).to(DType::Int64) * column_numbers(factors);
  return rows_in_order(x, places.sum({-1}, true));
}

// A X = B, or X A = B.
Expr solve_on_side(const Lu& lu, const Expr& b, bool left, bool adjoint) {
  const Expr side = left ? b : b.transposed();
  const Expr x = left == adjoint ? solve_transposed_lu(lu, side) : solve_lu(lu, side);
  return left ? x : x.transposed();
}

Expr identity_like(const Expr& a) { return identity(a.builder(), a.dim(-2), a.dim(-1), a.dtype()); }

Expr solve_cholesky(const Expr& factor, bool upper, const Expr& b) {
  const Expr lower = upper ? factor.transposed() : factor;
  return solve_triangle(lower.transposed(), solve_triangle(lower, b, {}), {.upper = true});
}

Operand solve_triangular(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  const Expr b = argument_at(g, call, 1);
  const bool left = call.flag("left");
  const Triangle shape{call.flag("upper") == left, call.flag("unitriangular")};
  return left ? solve_triangle(a, b, shape)
              : solve_triangle(a.transposed(), b.transposed(), shape).transposed();
}

Operand triangular_solve(Builder& g, const Call& call) {
  const Expr b = argument_at(g, call, 0);
  const Expr a = argument_at(g, call, 1);
  const bool transpose = call.flag("transpose");
  const Triangle shape{call.flag("upper") != transpose, call.flag("unitriangular")};
  return Values{solve_triangle(transpose ? a.transposed() : a, b, shape), batched_with(a, b)};
}

Operand cholesky_solve(Builder& g, const Call& call) {
  return solve_cholesky(argument_at(g, call, 1), call.flag("upper"), argument_at(g, call, 0));
}

Operand cholesky_inverse(Builder& g, const Call& call) {
  const Expr factor = argument_at(g, call, 0);
  return solve_cholesky(factor, call.flag("upper"), identity_like(factor));
}

Operand linalg_lu_solve(Builder& g, const Call& call) {
  const Lu lu = lu_from(argument_at(g, call, 0), argument_at(g, call, 1));
  return solve_on_side(lu, argument_at(g, call, 2), call.flag("left"), call.flag("adjoint"));
}

Operand lu_solve(Builder& g, const Call& call) {
  return solve_lu(lu_from(argument_at(g, call, 1), argument_at(g, call, 2)),
                  argument_at(g, call, 0));
}

Operand solve(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  const Expr b = argument_at(g, call, 1);
  const Lu lu = factor_lu(a);
  const Expr x = holds_vectors(call, a, b)
                     ? solve_on_side(lu, b.trailing(1), call.flag("left"), false).squeeze({-1})
                     : solve_on_side(lu, b, call.flag("left"), false);
  if (call.output_count() == 1) return x;
  return call.output_count() == 2 ? Values{x, lu.info()}
                                  : Values{x, lu.factors, lu.pivots, lu.info()};
}

Operand invert(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  const Lu lu = factor_lu(a);
  const Expr result = solve_lu(lu, identity_like(a));
  return call.output_count() == 1 ? Operand(result) : Values{result, lu.info()};
}

Operand tensorinv(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  const Shape front = sizes_between(a, 0, call.integer("ind"));
  const Shape back = sizes_between(a, call.integer("ind"), a.rank());
  return inverse(a.reshape({product(back), product(back)})).reshape(joined(back, front));
}

Operand tensorsolve(Builder& g, const Call& call) {
  const Expr given = argument_at(g, call, 0);
  const Expr b = argument_at(g, call, 1);
  Ints order = all_axes(given.rank());
  for (const int64_t axis : call.has("dims") ? call.axes("dims", given) : Ints{}) {
    std::erase(order, axis);
    order.push_back(axis);
  }
  const Expr a = given.permute(order);
  const Shape unknowns = sizes_between(a, b.rank(), a.rank());
  const Dim count = product(unknowns);
  return solve_lu(factor_lu(a.reshape({count, count})), b.reshape({count, 1})).reshape(unknowns);
}

}  // namespace

Expr solve_lu(const Lu& lu, const Expr& b) {
  const Expr permuted = rows_in_order(batched_with(b, lu.factors), lu.order);
  return solve_triangle(lu.factors, solve_triangle(lu.factors, permuted, {.unit_diagonal = true}),
                        {.upper = true});
}

Expr inverse(const Expr& a) { return solve_lu(factor_lu(a), identity_like(a)); }

void register_solvers(Registry& registry) {
  add_all(registry, {"linalg_solve_triangular"}, solve_triangular);
  add_all(registry, {"triangular_solve"}, triangular_solve);
  add_all(registry, {"cholesky_solve"}, cholesky_solve);
  add_all(registry, {"cholesky_inverse"}, cholesky_inverse);
  add_all(registry, {"linalg_lu_solve"}, linalg_lu_solve);
  add_all(registry, {"lu_solve"}, lu_solve);
  add_all(registry, {"linalg_solve", "linalg_solve_ex", "_linalg_solve_ex"}, solve);
  add_all(registry, {"inverse", "linalg_inv", "linalg_inv_ex"}, invert);
  add_all(registry, {"linalg_tensorinv"}, tensorinv);
  add_all(registry, {"linalg_tensorsolve"}, tensorsolve);
}

}  // namespace symport::linalg
