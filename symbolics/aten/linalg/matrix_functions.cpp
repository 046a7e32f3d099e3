// Powers, the exponential, and products of Householder reflections.
#include <numbers>

#include "ir/formulas.h"
#include "symbolics/aten/linalg/families.h"
#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {
namespace {

Operand matrix_power(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  const int64_t n = call.integer("n");
  if (n == 0) return identity(g, a.dim(-2), a.dim(-1), a.dtype()).expand(a.shape());
  return whole_power(n < 0 ? inverse(a) : a, std::abs(n), matmul);
}

// Halves each matrix until its norm is at most 1, sums the Taylor series, and squares back.
Operand matrix_exp(Builder& g, const Call& call) {
  const Expr given = argument_at(g, call, 0);
  if (product(given.shape()) == 0) return given;
  const Expr a = given.widened();
  const Expr norm = largest(abs(a).sum({-1}));
  const Expr halvings = ceil(log(where(norm > 1 && norm < kInfinity, norm, 1)) / std::numbers::ln2);
  const Expr small = a / pow(2, halvings).trailing(2);

  const int64_t terms = a.dtype() == DType::Float64 ? 18 : 11;
  const Expr one = identity(g, a.dim(-2), a.dim(-1), a.dtype());
  const Expr series = repeat(terms, one.expand(a.shape()), [&](const Expr& step, const Expr& tail) {
    return one + matmul(small, tail) / (terms - step);
  });
  const Expr most = largest(halvings.reshape({1, product(halvings.shape())})).to(DType::Int64);
  return repeat(read_count(most), series,
                [&](const Expr& step, const Expr& x) {
                  return where(halvings.trailing(2) > step, matmul(x, x), x);
                })
      .to(given.dtype());
}

// Q times c, or Q transposed times c, for the Q that geqrf leaves in a and tau.
Expr reflect(const Expr& a, const Expr& tau, const Expr& c, bool transposed) {
  const Expr rows = row_numbers(a);
  const Expr last = rows.like(tau.dim(-1) - 1);
  return repeat(tau.dim(-1), batched_with(c, a), [&](const Expr& step, const Expr& x) {
    const Expr k = transposed ? step : last - step;
    const Expr normal = where(rows > k, column(a, k), a.like(rows == k));
    return x - normal * tau.gather(-1, k).trailing(2) * (normal * x).sum({-2}, true);
  });
}

Operand householder_product(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  return reflect(a, argument_at(g, call, 1), identity(g, a.dim(-2), a.dim(-1), a.dtype()), false);
}

Operand ormqr(Builder& g, const Call& call) {
  const bool left = call.flag("left");
  const Expr c = argument_at(g, call, 2);
  const Expr result = reflect(argument_at(g, call, 0), argument_at(g, call, 1),
                              left ? c : c.transposed(), call.flag("transpose") == left);
  return left ? result : result.transposed();
}

}  // namespace

void register_matrix_functions(Registry& registry) {
  add_all(registry, {"matrix_power", "linalg_matrix_power"}, matrix_power);
  add_all(registry, {"matrix_exp", "linalg_matrix_exp"}, matrix_exp);
  add_all(registry, {"orgqr", "linalg_householder_product"}, householder_product);
  add_all(registry, {"ormqr"}, ormqr);
}

}  // namespace symport::linalg
