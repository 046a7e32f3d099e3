// Functions that ONNX Runtime has in float32 alone, at full precision from those that it has in
// float64: Sin, Exp, Log, Tanh and Sqrt.
#include <cmath>
#include <numbers>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// Beyond this, x * x + 1 is x * x.
constexpr double kLarge = 1e8;

Formula clipped(const Formula& x, double limit) {
  return (x > limit).choose(x.like(limit), (x < -limit).choose(x.like(-limit), x));
}

Formula cosine(const Formula& x) {
  const Formula half = (x * 0.5)("Sin");
  return half * half * -2 + 1;
}

Formula hyperbolic_cosine(const Formula& x) {
  // In two factors, since exp(x) overflows before the result does.
  const Formula root = (x("Abs") * 0.5)("Exp");
  return root * 0.5 * root + x.like(0.5) / root / root;
}

// The float32 angle is off by so little that the error equals its own tangent.
Formula arc_tangent(const Formula& slope) {
  const Formula x = clipped(slope, 1e30);
  const Formula guess = x.like(x.to(DType::Float32)("Atan"));
  const Formula sine = guess("Sin");
  return guess + (x * cosine(guess) - sine) / (cosine(guess) + x * sine);
}

Formula arc_sine(const Formula& x) { return arc_tangent(x / ((-x + 1) * (x + 1))("Sqrt")); }

Formula arc_cosine(const Formula& x) { return arc_tangent(((-x + 1) / (x + 1))("Sqrt")) * 2; }

Formula area_sine(const Formula& x) {
  const Formula size = x("Abs");
  const Formula near = log_one_plus(size + x * x / ((x * x + 1)("Sqrt") + 1));
  return (size > kLarge).choose(size("Log") + std::numbers::ln2, near) * x("Sign");
}

Formula area_cosine(const Formula& x) {
  const Formula near = log_one_plus(x - 1 + (x - 1)("Sqrt") * (x + 1)("Sqrt"));
  return (x > kLarge).choose(x("Log") + std::numbers::ln2, near);
}

Formula area_tangent(const Formula& x) { return (log_one_plus(x) - log_one_plus(-x)) * 0.5; }

// erf(x) is the integral of exp(-t * t) * sin(2 * x * t) / (pi * t) over all t. The trapezoid rule
// with this step is exact to float64 wherever erf(x) differs from 1.
Formula error_function(const Formula& x) {
  constexpr double kStep = 0.25;
  constexpr double kSaturated = 6;
  constexpr int kPoints = 24;
  Reals frequencies, weights;
  for (int point = 1; point <= kPoints; ++point) {
    frequencies.push_back(2 * point * kStep);
    weights.push_back(std::exp(-point * point * kStep * kStep) / point);
  }
  const auto vector = [&](const Reals& values) {
    return x.builder().constant(Tensor::from_reals(x.dtype(), {kPoints}, values));
  };
  const Formula waves = (x.unsqueezed({x.rank()}) * vector(frequencies))("Sin") * vector(weights);
  const Formula sum =
      (x * kStep + waves.reduced("ReduceSum", {-1}, false)) * (2 / std::numbers::pi);
  return (x("Abs") > kSaturated).choose(x("Sign"), clipped(sum, 1));
}

template <Formula (*function)(const Formula&)>
Values of_input(const Site& s) {
  return {function(s[0])};
}

}  // namespace

Formula log_one_plus(const Formula& x) {
  const Formula sum = x + 1;
  // The quotient undoes the rounding of the sum.
  const Formula corrected = sum("Equal", 1).choose(x, sum("Log") * (x / (sum - 1)));
  return (x > kLarge).choose(sum("Log"), corrected);
}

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
  all["Sinh"] = {[](const Site& s) -> Values { return {s[0]("Tanh") * hyperbolic_cosine(s[0])}; }};
  all["Tan"] = {[](const Site& s) -> Values { return {s[0]("Sin") / cosine(s[0])}; }};
}

}  // namespace symport::legal
