// The gamma function's kin, in float64. DLMF is NIST's Digital Library of Mathematical Functions.
#include "symbolics/aten/math/gamma_functions.h"

#include <array>
#include <cmath>
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/iteration.h"

namespace symport::math {
namespace {

using std::numbers::pi;

// B2, B4, ..., B12.
constexpr std::array kBernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730};
// From here on, the asymptotic series with these numbers are good to 1e-13.
constexpr int kLarge = 8;
constexpr double kConverged = 1e-15;

// The sum of B(2k) / divisor(2k) * z^(2 - 2k).
Expr bernoulli_series(Expr z, double (*divisor)(double)) {
  Reals coefficients;
  for (const double number : kBernoulli) {
    coefficients.push_back(number / divisor(2.0 * static_cast<double>(coefficients.size() + 1)));
  }
  return polynomial(1 / (z * z), coefficients);
}

Expr is_whole(Expr x) { return x == floor(x); }

// pi x, less a multiple of pi that is taken off without rounding.
Expr reduced_angle(Expr x) { return (x - round(x)) * pi; }

Expr lgamma(Expr x) {
  const Expr mirrored = positive_lgamma(where(x < 0, 1 - x, x));
  const Expr reflected = log(pi / abs(sin(reduced_angle(x)))) - mirrored;
  return where(is_infinite(x), kInfinity, where(x < 0, reflected, mirrored));
}

// DLMF 5.11.2, and the reflection formula 5.5.4.
Expr digamma(Expr x) {
  const Expr positive = where(x < 0, 1 - x, x);
  const Expr z = positive + kLarge;
  Expr result = log(z) - 0.5 / z - bernoulli_series(z, [](double n) { return n; }) / (z * z);
  for (int k = 1; k < kLarge; ++k) result = result - 1 / (positive + k);
  const Expr angle = reduced_angle(x);
  const Expr reflected = result - 1 / positive - pi * cos(angle) / sin(angle);
  return where(x < 0, where(is_whole(x), kNaN, reflected), result - 1 / x);
}

// The Hurwitz zeta function: its first terms one by one, and the rest by the Euler-Maclaurin
// formula (DLMF 25.11.43), which needs a q that is not much less than s.
Expr zeta(Expr s, Expr q) {
  const Expr is_pole = q <= 0 && is_whole(q);
  const Expr enough = clamp(s, 2 * kLarge, 200);
  const auto pending = [&](const State& state) { return state[0] < enough; };
  const auto advance = [&](const State& state) -> State {
    const Expr goes_on = pending(state);
    return {state[0] + goes_on.to(q.dtype()), state[1] + where(goes_on, pow(state[0], -s), 0)};
  };
  const State summed = repeat_while({where(is_pole, 1, q), s.filled(0)}, pending, advance);

  const Expr& z = summed[0];
  Expr term = s / (z * 2);
  Expr series = 0.5 + term * kBernoulli[0];
  for (size_t k = 1; k < kBernoulli.size(); ++k) {
    const double n = 2.0 * static_cast<double>(k);
    term = term * (s + (n - 1)) * (s + n) / (z * z * ((n + 1) * (n + 2)));
    series = series + term * kBernoulli[k];
  }
  const Expr result = summed[1] + pow(z, 1 - s) / (s - 1) + pow(z, -s) * series;
  return where(s < 1, kNaN, where(s == 1 || is_pole, kInfinity, result));
}

// PyTorch rounds pi x to the tensor's precision, and so has large finite values at the poles.
Expr trigamma(Expr x, DType precision) {
  const Expr is_low = x < 0.5;
  const Expr mirrored = zeta(x.like(2), where(is_low, 1 - x, x));
  // Pi in three parts, whose whole multiples come off the angle without rounding.
  constexpr double kHead = static_cast<float>(pi);
  constexpr double kTail = 1.2246467991473532e-16;
  const Expr angle = (x.to(precision) * pi).to(x.dtype());
  const Expr sine = sin(angle - round(x) * kHead - round(x) * (pi - kHead) - round(x) * kTail);
  return where(is_low, pi * pi / (sine * sine) - mirrored, mirrored);
}

Expr polygamma(Expr self, const Call& call) {
  const Expr x = self.to(DType::Float64);
  const auto order = static_cast<double>(call.integer("n"));
  if (order == 0) return digamma(x);
  if (order == 1) return trigamma(x, self.dtype());
  return zeta(x.like(order + 1), x) * (std::pow(-1, order + 1) * std::tgamma(order + 1));
}

Expr multivariate_lgamma(Expr self, const Call& call) {
  const Expr x = self.to(DType::Float64);
  const int64_t count = call.integer("p");
  Reals offsets;
  for (int64_t i = 0; i < count; ++i) offsets.push_back(static_cast<double>(i) / 2);
  return lgamma(x.trailing(1) - x.vector_like(offsets)).sum({-1}) +
         static_cast<double>(count * (count - 1)) * std::log(pi) / 4;
}

// The lower incomplete gamma function over x^a e^-x, for x < a + 1 (DLMF 8.7.1).
Expr lower_series(Expr a, Expr x) {
  const auto pending = [](const State& state) { return state[1] > state[0] * kConverged; };
  const auto advance = [&](const State& state) -> State {
    const Expr divisor = state[2] + 1;
    const Expr term = state[1] * x / divisor;
    return {state[0] + term, term, divisor};
  };
  return repeat_while({1 / a, 1 / a, a}, pending, advance)[0];
}

// The upper one over x^a e^-x, for x >= a + 1: the even part of the continued fraction DLMF 8.9.2,
// summed as the differences of its convergents.
Expr upper_fraction(Expr a, Expr x) {
  const auto pending = [](const State& state) { return abs(state[1]) > state[0] * kConverged; };
  const auto advance = [&](const State& state) -> State {
    const Expr& n = state[3];
    const Expr numerator = n * (a - n) * state[2];
    const Expr ratio = 1 / (x - a + n * 2 + 1 + numerator);
    const Expr difference = -numerator * ratio * state[1];
    return {state[0] + difference, difference, ratio, n + 1};
  };
  const Expr first = 1 / (x - a + 1);
  return repeat_while({first, first, first, a.like(1)}, pending, advance)[0];
}

// The regularised incomplete gamma functions, which add up to 1.
template <bool kUpper>
Expr incomplete_gamma(Expr a, Expr x) {
  const Expr is_regular = a > 0 && x > 0 && a + x < kInfinity;
  const Expr is_low = x < a + 1;
  // Each method gets harmless numbers where it does not apply.
  const Expr by_series = is_regular && is_low;
  const Expr by_fraction = is_regular && !is_low;
  const Expr weight = exp(a * log(x) - x - positive_lgamma(a));
  const Expr lower = weight * lower_series(where(by_series, a, 1), where(by_series, x, 0));
  const Expr upper = weight * upper_fraction(where(by_fraction, a, 1), where(by_fraction, x, 2));
  const Expr result = kUpper ? where(is_low, 1 - lower, upper) : where(is_low, lower, 1 - upper);
  // As in PyTorch, a limit holds even if the other argument is NaN.
  const Expr is_full = (a == 0 && x > 0) || x == kInfinity;
  const Expr has_limit = (is_full || x == 0 || a == kInfinity) && !(a < 0 || x < 0 || a == x);
  return where(is_regular, result,
               where(has_limit, (kUpper ? !is_full : is_full).to(a.dtype()), kNaN));
}

}  // namespace

// Stirling's series (DLMF 5.11.1) at x + kLarge. Each factor is divided by z against overflow.
Expr positive_lgamma(Expr x) {
  const Expr z = x + kLarge;
  Expr factors = x / z;
  for (int k = 1; k < kLarge; ++k) factors = factors * ((x + k) / z);
  const Expr series = bernoulli_series(z, [](double n) { return n * (n - 1); }) / z;
  const Expr result = (x - 0.5) * log(z) - z + std::log(2 * pi) / 2 + series - log(factors);
  return where(x == 1 || x == 2, 0, result);
}

void register_gamma_functions(Registry& registry) {
  add_all(registry, {"lgamma", "special_gammaln"}, in_float64(lgamma));
  add_all(registry, {"digamma", "special_digamma", "special_psi"}, in_float64(digamma));
  add_all(registry, {"polygamma", "special_polygamma"}, in_floats(polygamma));
  add_all(registry, {"mvlgamma", "special_multigammaln"}, in_floats(multivariate_lgamma));
  add_all(registry, {"special_zeta"}, in_float64(zeta));
  add_all(registry, {"igamma", "special_gammainc"}, in_float64(incomplete_gamma<false>));
  add_all(registry, {"igammac", "special_gammaincc"}, in_float64(incomplete_gamma<true>));
}

}  // namespace symport::math
