// Small formulas, and facts about values, that the symbolics and legalization share.
#pragma once

#include "ir/expr.h"

namespace symport {

// The least and the greatest number of a type. Those of a floating type are finite.
struct Limits {
  double least;
  double greatest;

  bool operator==(const Limits&) const = default;
};
Limits limits_of(DType dtype);
// What no element of the type lies below.
inline double lowest_of(DType dtype) {
  return is_floating(dtype) ? -kInfinity : limits_of(dtype).least;
}

// Whether the value is known to hold nothing but zeros. Weights do not count.
bool is_zeros(Value value);

// Both are accurate near zero.
Expr log1p(Expr x);
Expr expm1(Expr x);
// log(1 + exp(x)), without the Softplus operator.
Expr log1p_exp(Expr x);
// Halves go away from zero, where Round takes them to the even neighbour.
Expr round_away(Expr x);

// Keys' cubic convolution kernel at a distance that is not negative.
Expr cubic_kernel(Expr distance, double sharpness);
inline constexpr double kCubicSharpness = -0.75;

// x times itself, by repeated squaring. The exponent is positive.
template <typename T, typename Product>
T whole_power(const T& x, int64_t exponent, Product times) {
  if (exponent == 1) return x;
  const T half = whole_power(x, exponent / 2, times);
  return exponent % 2 == 0 ? times(half, half) : times(times(half, half), x);
}

}  // namespace symport
