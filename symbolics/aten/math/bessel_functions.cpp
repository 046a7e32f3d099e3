// Bessel functions of the orders 0 and 1, and the Airy function, in float64. Each is its power
// series near zero, and further out its leading behaviour times a factor that is fitted in 1 / x.
// DLMF is NIST's Digital Library of Mathematical Functions.
#include <cmath>
#include <complex>
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/fitting.h"

namespace symport::math {
namespace {

using std::numbers::pi;
using Complex = std::complex<double>;

constexpr double kNear = 6;
constexpr int kSeriesTerms = 20;
constexpr int kDegree = 12;

// K(z) over its leading behaviour sqrt(pi / 2z) e^-z, by the trapezoidal rule on DLMF 10.32.8.
// At z = -ix, its two parts are the P and Q of Hankel's expansions.
Complex host_hankel_factor(double order, Complex z) {
  constexpr double kStep = 0.125;
  Complex sum = 0;
  for (int i = -640; i < 40; ++i) {
    const double u = std::exp(i * kStep);
    sum += std::exp(-u) * std::pow(u, order + 0.5) * std::pow(1.0 + u / (2.0 * z), order - 0.5);
  }
  return sum * kStep / std::tgamma(order + 0.5);
}

// sqrt(x) e^-x I(x), by the midpoint rule on DLMF 10.32.3.
double host_growth_factor(int order, double x) {
  constexpr int kPoints = 512;
  double sum = 0;
  for (int i = 0; i < kPoints; ++i) {
    const double angle = pi * (i + 0.5) / kPoints;
    sum += std::exp(x * (std::cos(angle) - 1)) * std::cos(order * angle);
  }
  return sum / kPoints * std::sqrt(x);
}

Expr far_factor(Expr x, const std::function<double(double)>& factor) {
  return fitted(1 / x, 0, 1 / kNear, kDegree, [&](double inverse) { return factor(1 / inverse); });
}

Expr decay_factor(double order, Expr x) {
  return far_factor(x, [&](double at) { return host_hankel_factor(order, at).real(); });
}

// P cos(x - phase) - Q sin(x - phase).
Expr wave(double order, Expr x, double phase) {
  const auto factor = [&](double at) { return host_hankel_factor(order, {0, -at}); };
  const Expr p = far_factor(x, [&](double at) { return factor(at).real(); });
  const Expr q = far_factor(x, [&](double at) { return factor(at).imag(); });
  return p * cos(x - phase) - q * sin(x - phase);
}

// The sum of (sign x^2 / 4)^k (x / 2)^n / (k! (n + k)!), which is J or I by the sign. The series of
// Y and K weight each term by psi(k + 1) + psi(n + k + 1) (DLMF 10.8.1 and 10.31.1).
Expr power_series(int order, Expr x, int sign, bool with_digamma = false) {
  Reals coefficients;
  double term = 1;
  double digammas = order - 2 * std::numbers::egamma;
  for (int k = 1; k <= kSeriesTerms; ++k) {
    coefficients.push_back(with_digamma ? term * digammas : term);
    term *= sign / (4.0 * k * (k + order));
    digammas += 1.0 / k + 1.0 / (k + order);
  }
  const Expr sum = polynomial(x * x, coefficients);
  return order == 0 ? sum : sum * x * 0.5;
}

Expr logarithmic_series(int order, Expr x, int sign) {
  return log(x * 0.5) * power_series(order, x, sign) - power_series(order, x, sign, true) * 0.5;
}

// From the value at |x|, for a function that is even or odd as its order is.
Expr with_parity(int order, Expr x, Expr value) {
  return order == 0 ? value : where(x < 0, -value, value);
}

template <int kOrder>
Expr bessel_j(Expr x) {
  const Expr size = abs(x);
  const Expr far = sqrt(2 / pi / size) * wave(kOrder, size, (2 * kOrder + 1) * pi / 4);
  return where(size < kNear, power_series(kOrder, x, -1), with_parity(kOrder, x, far));
}

template <int kOrder>
Expr bessel_y(Expr x) {
  Expr near = logarithmic_series(kOrder, x, -1);
  if (kOrder == 1) near = near - 1 / x;
  const Expr far = sqrt(2 / pi / x) * wave(kOrder, x, (2 * kOrder + 3) * pi / 4);
  return where(x == 0, -kInfinity, where(x < kNear, near * (2 / pi), far));
}

// With kScaled, times e^-|x|.
template <int kOrder, bool kScaled>
Expr bessel_i(Expr x) {
  const Expr size = abs(x);
  const Expr near = power_series(kOrder, x, 1);
  const auto factor = [](double at) { return host_growth_factor(kOrder, at); };
  const Expr far = with_parity(kOrder, x, far_factor(size, factor) / sqrt(size));
  if (kScaled) return where(size < kNear, near * exp(-size), far);
  return where(size < kNear, near, far * exp(size));
}

// With kScaled, times e^x.
template <int kOrder, bool kScaled>
Expr bessel_k(Expr x) {
  const Expr series = logarithmic_series(kOrder, x, 1);
  const Expr near = where(x == 0, kInfinity, kOrder == 0 ? -series : series + 1 / x);
  const Expr far = decay_factor(kOrder, x) * sqrt(pi / 2 / x);
  return kScaled ? where(x < kNear, near * exp(x), far) : where(x < kNear, near, far * exp(-x));
}

// The series DLMF 9.4.1, and Bessel functions of order 1/3 (DLMF 9.6.1 and 9.6.6).
Expr airy_ai(Expr x) {
  Reals even{1 / (std::cbrt(9) * std::tgamma(2.0 / 3))};
  Reals odd{-1 / (std::cbrt(3) * std::tgamma(1.0 / 3))};
  for (int n = 3; n < 3 * kSeriesTerms; n += 3) {
    even.push_back(even.back() / (n * (n - 1)));
    odd.push_back(odd.back() / (n * (n + 1)));
  }
  const Expr near = polynomial(x * x * x, even) + x * polynomial(x * x * x, odd);
  const Expr root = sqrt(abs(x));
  const Expr z = abs(x) * root * (2.0 / 3);
  const Expr far = where(x < 0, wave(1.0 / 3, z, pi / 4), decay_factor(1.0 / 3, z) * exp(-z) * 0.5);
  return where(is_infinite(x), kNaN, where(z < kNear, near, far / sqrt(root * pi)));
}

}  // namespace

void register_bessel_functions(Registry& registry) {
  add_all(registry, {"special_bessel_j0"}, in_float64(bessel_j<0>));
  add_all(registry, {"special_bessel_j1"}, in_float64(bessel_j<1>));
  add_all(registry, {"special_bessel_y0"}, in_float64(bessel_y<0>));
  add_all(registry, {"special_bessel_y1"}, in_float64(bessel_y<1>));
  add_all(registry, {"i0", "special_i0", "special_modified_bessel_i0"},
          in_float64(bessel_i<0, false>));
  add_all(registry, {"special_i1", "special_modified_bessel_i1"}, in_float64(bessel_i<1, false>));
  add_all(registry, {"special_i0e"}, in_float64(bessel_i<0, true>));
  add_all(registry, {"special_i1e"}, in_float64(bessel_i<1, true>));
  add_all(registry, {"special_modified_bessel_k0"}, in_float64(bessel_k<0, false>));
  add_all(registry, {"special_modified_bessel_k1"}, in_float64(bessel_k<1, false>));
  add_all(registry, {"special_scaled_modified_bessel_k0"}, in_float64(bessel_k<0, true>));
  add_all(registry, {"special_scaled_modified_bessel_k1"}, in_float64(bessel_k<1, true>));
  add_all(registry, {"special_airy_ai"}, in_float64(airy_ai));
}

}  // namespace symport::math
