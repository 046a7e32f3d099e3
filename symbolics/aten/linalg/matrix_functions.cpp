// Powers, the exponential, and products of Householder reflections.
#include <numbers>

#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {
namespace {

Operand matrix_power(Builder& g, const Call& call) {
  const Expr a = operand_at(g, call, 0);
  const int64_t n = call.integer("n");
  if (n == 0) return identity(g, a.dim(-2), a.dim(-1), a.dtype()).expand(a.shape());
  Expr square = n < 0 ? inverse(a) : a;
  Expr result(g, {});
  for (int64_t bits = std::abs(n); bits > 0; bits /= 2) {
    if (bits % 2 == 1) result = result ? result.matmul(square) : square;
    square = square.matmul(square);
  }
  return result;
}

// Halves each matrix until its norm is at most 1, sums the Taylor series, and squares back.
Operand matrix_exp(Builder& g, const Call& call) {
  const Expr given = operand_at(g, call, 0);
  if (product(given.shape()) == 0) return given;
  const Expr a = given.widened();
  const Expr norm = largest(a.abs().sum({-1}));
  const Expr halvings =
      (((norm > 1) & (norm < nn::kInfinity)).where(norm, 1).log() / std::numbers::ln2)
          .apply("Ceil");
  const Expr small = a / a.like(2).apply("Pow", halvings).trailing(2);

  const int64_t terms = a.dtype() == DType::Float64 ? 18 : 11;
  const Expr one = identity(g, a.dim(-2), a.dim(-1), a.dtype());
  const Expr series = repeat(terms, one.expand(a.shape()), [&](const Expr& step, const Expr& tail) {
    return one + small.matmul(tail) / (terms - step);
  });
  const Expr most = largest(halvings.reshape({1, product(halvings.shape())})).to(DType::Int64);
  return repeat(nn::read_count(g, most), series,
                [&](const Expr& step, const Expr& x) {
                  return (halvings.trailing(2) > step).where(x.matmul(x), x);
                })
      .to(given.dtype());
}

// Q times c, or Q transposed times c, for the Q that geqrf leaves in a and tau.
Expr reflect(const Expr& a, const Expr& tau, const Expr& c, bool transposed) {
  const Expr rows = row_numbers(a);
  const Expr last = rows.like(tau.dim(-1) - 1);
  return repeat(tau.dim(-1), batched_with(c, a), [&](const Expr& step, const Expr& x) {
    const Expr k = transposed ? step : last - step;
    const Expr normal = (rows > k).where(column(a, k), a.like(rows.equals(k)));
    return x - normal * tau.gather(-1, k).trailing(2) * (normal * x).sum({-2}, true);
  });
}

Operand householder_product(Builder& g, const Call& call) {
  const Expr a = operand_at(g, call, 0);
  return reflect(a, operand_at(g, call, 1), identity(g, a.dim(-2), a.dim(-1), a.dtype()), false);
}

Operand ormqr(Builder& g, const Call& call) {
  const bool left = call.flag("left");
  const Expr c = operand_at(g, call, 2);
  const Expr result = reflect(operand_at(g, call, 0), operand_at(g, call, 1),
                              left ? c : c.transposed(), call.flag("transpose") == left);
  return left ? result : result.transposed();
}

}  // namespace

void register_matrix_functions(Registry& registry) {
  registry.add("aten::matrix_power", matrix_power);
  registry.add("aten::linalg_matrix_power", matrix_power);
  registry.add("aten::matrix_exp", matrix_exp);
  registry.add("aten::linalg_matrix_exp", matrix_exp);
  registry.add("aten::orgqr", householder_product);
  registry.add("aten::linalg_householder_product", householder_product);
  registry.add("aten::ormqr", ormqr);
}

}  // namespace symport::linalg
