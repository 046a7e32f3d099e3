// The classical orthogonal polynomials, by their three-term recurrences (DLMF 18.9).
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/iteration.h"

namespace symport::math {
namespace {

// The polynomial of degree k + 1 from those of degree k and k - 1.
using Recurrence = std::function<Expr(Expr k, Expr current, Expr previous)>;

// `linear` is the polynomial of degree 1. A degree is truncated, and a negative one gives 0.
Expr of_degree(Expr degree, Expr linear, const Recurrence& next) {
  const Expr last = where(degree < kInfinity, degree.to(DType::Int64), -1);
  const auto pending = [&](const State& state) { return state[0] < last; };
  const auto advance = [&](const State& state) -> State {
    const Expr following = next(state[0].to(linear.dtype()), state[1], state[2]);
    return {state[0] + 1, where(pending(state), following, state[1]), state[1]};
  };
  const Expr result = repeat_while({last.filled(1), linear, linear.like(1)}, pending, advance)[1];
  return where(last > 0, result, (last == 0).to(linear.dtype()));
}

// The four kinds differ only in their polynomial of degree 1.
template <int kSlope, int kOffset>
Expr chebyshev(Expr x, Expr degree) {
  const Expr twice = x * 2;
  return of_degree(
      degree, scaled(x, kSlope) + kOffset,
      [&](Expr /*k*/, Expr current, Expr previous) { return twice * current - previous; });
}

template <BinaryFormula polynomial>
Expr shifted(Expr x, Expr degree) {
  return polynomial(x * 2 - 1, degree);
}

// The physicists' polynomials for a scale of 2, and the probabilists' for 1.
template <int kScale>
Expr hermite(Expr x, Expr degree) {
  return of_degree(degree, scaled(x, kScale), [&](Expr k, Expr current, Expr previous) {
    return scaled(x * current - k * previous, kScale);
  });
}

Expr laguerre(Expr x, Expr degree) {
  return of_degree(degree, 1 - x, [&](Expr k, Expr current, Expr previous) {
    return ((k * 2 + (1 - x)) * current - k * previous) / (k + 1);
  });
}

Expr legendre(Expr x, Expr degree) {
  return of_degree(degree, x, [&](Expr k, Expr current, Expr previous) {
    return ((k * 2 + 1) * x * current - k * previous) / (k + 1);
  });
}

template <int kSlope, int kOffset>
void add_chebyshev(Registry& registry, const std::string& kind) {
  registry.add("aten::special_chebyshev_polynomial_" + kind, in_floats(chebyshev<kSlope, kOffset>));
  registry.add("aten::special_shifted_chebyshev_polynomial_" + kind,
               in_floats(shifted<chebyshev<kSlope, kOffset>>));
}

}  // namespace

void register_polynomials(Registry& registry) {
  add_chebyshev<1, 0>(registry, "t");
  add_chebyshev<2, 0>(registry, "u");
  add_chebyshev<2, -1>(registry, "v");
  add_chebyshev<2, 1>(registry, "w");
  add_all(registry, {"special_hermite_polynomial_h"}, in_floats(hermite<2>));
  add_all(registry, {"special_hermite_polynomial_he"}, in_floats(hermite<1>));
  add_all(registry, {"special_laguerre_polynomial_l"}, in_floats(laguerre));
  add_all(registry, {"special_legendre_polynomial_p"}, in_floats(legendre));
}

}  // namespace symport::math
