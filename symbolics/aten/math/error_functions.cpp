// The error function's kin, and the normal distribution.
#include <cmath>
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/fitting.h"

namespace symport::math {
namespace {

using std::numbers::sqrt2;

// exp(x^2) erfc(x) for x >= 0. Where erfc nears underflow, by its asymptotic series (DLMF 7.12.1).
double host_erfcx(double x) {
  if (x < 12) return std::exp(x * x) * std::erfc(x);
  double sum = 0;
  double term = std::numbers::inv_sqrtpi / x;
  for (int k = 1; k < 20; ++k) {
    sum += term;
    term *= (1 - 2 * k) / (2 * x * x);
  }
  return sum;
}

// erfinv(x) / x as a function of depth = -log(1 - x^2), by bisection on the logarithm of erfc.
double host_inverse_ratio(double depth) {
  const double x = std::sqrt(-std::expm1(-depth));
  const double wanted = -depth - std::log1p(x);
  double root = 0;
  for (int bit = 4; bit >= -56; --bit) {
    const double tried = root + std::ldexp(1, bit);
    if (std::log(host_erfcx(tried)) - tried * tried > wanted) root = tried;
  }
  return root / x;
}

int degree_for(Expr x) { return x.dtype() == DType::Float64 ? 22 : 11; }

// erfcx(|x|). (1 + 2x) erfcx(x) is bounded, and smooth in the variable 1 / (x + kPivot).
Expr erfcx_of_size(Expr x) {
  static constexpr double kPivot = 3.75;
  const auto bounded = [](double t) {
    const double size = kPivot / t - kPivot;
    return (0.5 + size) * host_erfcx(size);
  };
  return fitted(kPivot / (abs(x) + kPivot), 0, 1, degree_for(x), bounded) / (abs(x) + 0.5);
}

Expr erfc_of_size(Expr x) { return exp(-(x * x)) * erfcx_of_size(x); }

Expr erfc(Expr x) {
  const Expr tail = erfc_of_size(x);
  return where(x < 0, 2 - tail, tail);
}

Expr erfcx(Expr x) {
  const Expr tail = erfcx_of_size(x);
  return where(x < 0, exp(x * x) * 2 - tail, tail);
}

// PyTorch adds 1 to an erf that it has rounded to the result's type, and so loses the lower tail.
Expr ndtr(Expr x, const Call& call) {
  const DType dtype = floating_type(call, call.tensor("self").dtype());
  const auto rounded = [&](Expr step) { return step.to(dtype).to(x.dtype()); };
  return (rounded(erfc(-rounded(x * (1 / sqrt2))) - 1) + 1) * 0.5;
}

Expr log_ndtr(Expr x) {
  const Expr t = x / sqrt2;
  const Expr half = erfcx_of_size(t) * 0.5;
  return where(x < 0, log(half) - t * t, log1p(-half * exp(-(t * t))));
}

// erfinv(x), given also 1 - x^2, which the caller can compute without cancellation.
Expr inverse_erf(Expr x, Expr complement) {
  constexpr double kTail = 5;
  constexpr double kDeepest = 750;  // past the logarithm of the least float64
  const Expr depth = -log(complement);
  const Expr centre = fitted(depth, 0, kTail, degree_for(x), host_inverse_ratio);
  const auto tail_ratio = [](double t) {
    return host_inverse_ratio(std::exp(t)) / std::exp(t / 2);
  };
  const Expr tail = fitted(log(minimum(depth, kDeepest)), std::log(kTail), std::log(kDeepest),
                           degree_for(x) * 3 / 2, tail_ratio);
  return x * where(depth < kTail, centre, tail * sqrt(depth));
}

Expr erfinv(Expr x) { return inverse_erf(x, (1 - x) * (1 + x)); }
Expr ndtri(Expr p) { return inverse_erf(p * 2 - 1, p * 4 * (1 - p)) * sqrt2; }

}  // namespace

void register_error_functions(Registry& registry) {
  add_all(registry, {"erfc", "special_erfc"}, in_floats(erfc));
  add_all(registry, {"special_erfcx"}, in_floats(erfcx));
  add_all(registry, {"erfinv", "special_erfinv"}, in_floats(erfinv));
  add_all(registry, {"special_ndtr"}, in_floats(ndtr));
  add_all(registry, {"special_log_ndtr"}, in_floats(log_ndtr));
  add_all(registry, {"special_ndtri"}, in_floats(ndtri));
}

}  // namespace symport::math
