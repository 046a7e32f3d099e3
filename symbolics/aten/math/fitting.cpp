#include "symbolics/aten/math/fitting.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "symbolics/aten/math/elementary.h"

namespace symport::math {
namespace {

// The weights of the Chebyshev polynomials T0, T1, ... for a function on [-1, 1].
Reals chebyshev_weights(int count, const std::function<double(double)>& function) {
  Reals weights(count, 0);
  for (int point = 0; point < count; ++point) {
    const double angle = std::numbers::pi * (point + 0.5) / count;
    const double value = function(std::cos(angle));
    for (int k = 0; k < count; ++k) {
      weights[k] += value * std::cos(k * angle) * (k == 0 ? 1 : 2) / count;
    }
  }
  return weights;
}

// By T(k + 1) = 2 t T(k) - T(k - 1), starting from T(-1) = t.
Reals as_powers(const Reals& weights) {
  Reals coefficients(weights.size(), 0);
  Reals previous(weights.size(), 0);
  Reals current(weights.size(), 0);
  previous.at(1) = current.at(0) = 1;
  for (const double weight : weights) {
    for (size_t i = 0; i < weights.size(); ++i) {
      coefficients[i] += weight * current[i];
      previous[i] = (i == 0 ? 0 : 2 * current[i - 1]) - previous[i];
    }
    std::swap(previous, current);
  }
  return coefficients;
}

}  // namespace

Expr fitted(Expr x, double low, double high, int degree,
            const std::function<double(double)>& function) {
  const double centre = (low + high) / 2;
  const double radius = (high - low) / 2;
  const Reals weights =
      chebyshev_weights(degree + 1, [&](double t) { return function(centre + radius * t); });
  return polynomial(scaled(x - centre, 1 / radius), as_powers(weights));
}

}  // namespace symport::math
