// Functions that ONNX Runtime has in float32 alone, at full precision from those that it has in
// float64: Sin, Exp, Log, Tanh and Sqrt.
#include <cmath>
#include <numbers>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// Beyond this, x * x + 1 is x * x.
constexpr double kLarge = 1e8;

Expr clipped(const Expr& x, double limit) {
  return where(x > limit, limit, where(x < -limit, -limit, x));
}

Expr cosine(const Expr& x) {
  const Expr half = sin(x * 0.5);
  return half * half * -2 + 1;
}

Expr hyperbolic_cosine(const Expr& x) {
  // In two factors, since exp(x) overflows before the result does.
  const Expr root = exp(abs(x) * 0.5);
  return root * 0.5 * root + 0.5 / root / root;
}

// The float32 angle is off by so little that the error equals its own tangent.
Expr arc_tangent(const Expr& slope) {
  const Expr x = clipped(slope, 1e30);
  const Expr guess = x.like(x.to(DType::Float32).apply("Atan"));
  const Expr sine = sin(guess);
  return guess + (x * cosine(guess) - sine) / (cosine(guess) + x * sine);
}

Expr arc_sine(const Expr& x) { return arc_tangent(x / sqrt((1 - x) * (x + 1))); }

Expr arc_cosine(const Expr& x) { return arc_tangent(sqrt((1 - x) / (x + 1))) * 2; }

Expr area_sine(const Expr& x) {
  const Expr size = abs(x);
  const Expr near = log1p(size + x * x / (sqrt(x * x + 1) + 1));
  return where(size > kLarge, log(size) + std::numbers::ln2, near) * x.apply("Sign");
}

Expr area_cosine(const Expr& x) {
  const Expr near = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1));
  return where(x > kLarge, log(x) + std::numbers::ln2, near);
}

Expr area_tangent(const Expr& x) { return (log1p(x) - log1p(-x)) * 0.5; }

// erf(x) is the integral of exp(-t * t) * sin(2 * x * t) / (pi * t) over all t. The trapezoid rule
// with this step is exact to float64 wherever erf(x) differs from 1.
Expr error_function(const Expr& x) {
  constexpr double kStep = 0.25;
  constexpr double kSaturated = 6;
  constexpr int kPoints = 24;
  Reals frequencies, weights;
  for (int point = 1; point <= kPoints; ++point) {
    frequencies.push_back(2 * point * kStep);
    weights.push_back(std::exp(-point * point * kStep * kStep) / point);
  }

  const Expr waves = sin(x.trailing(1) * x.vector_like(frequencies)) * x.vector_like(weights);
  const Expr sum = (x * kStep + waves.sum({-1})) * (2 / std::numbers::pi);
  return where(abs(x) > kSaturated, x.apply("Sign"), clipped(sum, 1));
}

template <Expr (*function)(const Expr&)>
Values of_input(const Site& s) {
  return {function(s[0])};
}

}  // namespace

void add_transcendentals(Compositions& all) {
  all["Acos"] = {of_input<arc_cosine>};
  all["Acosh"] = {of_input<area_cosine>};
  all["Asin"] = {of_input<arc_sine>};
  all["Asinh"] = {of_input<area_sine>};
  all["Atan"] = {of_input<arc_tangent>};
  all["Atanh"] = {of_input<area_tangent>};
  all["Cos"] = {of_input<cosine>};
  all["Cosh"] = {of_input<hyperbolic_cosine>};
  all["Erf"] = {of_input<error_function>};
  all["Sinh"] = {[](const Site& s) -> Values { return {tanh(s[0]) * hyperbolic_cosine(s[0])}; }};
  all["Tan"] = {[](const Site& s) -> Values { return {sin(s[0]) / cosine(s[0])}; }};
}

}  // namespace symport::legal
