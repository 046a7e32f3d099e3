#include "symbolics/aten/nn/resampling.h"

#include <numbers>

namespace symport::nn {
namespace {

// The distance between two outputs, in inputs.
Expr step_of(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype) {
  if (how.align_corners) {
    return number(g, (axis.input - 1) * min(axis.output - 1, 1), dtype) / max(axis.output - 1, 1);
  }
  return axis.factor ? number(g, 1 / *axis.factor, dtype)
                     : number(g, axis.input, dtype) / axis.output;
}

// PyTorch copies an axis that keeps its size, even if the factor is not 1.
Expr unless_unchanged(const Expr& step, const ResizedAxis& axis) {
  if (!axis.factor || provably_different(axis.input, axis.output)) return step;
  return number(step.builder(), axis.input, DType::Int64).equals(axis.output).where(1, step);
}

// Most of PyTorch's kernels round the pixel's centre in a fused multiply-add, which decides ties.
Expr nearest_centres(const Expr& step, const ResizedAxis& axis) {
  Builder& g = step.builder();
  const Expr exact = (counting(g, axis.output, DType::Float64) + 0.5) * step;
  const Expr fused = (exact - 0.5).to(DType::Float32).to(DType::Float64) + 0.5;
  if (!axis.plane_outputs) return fused.to(DType::Float32);
  constexpr int64_t kLargestUnfused = 128;
  const Expr is_large = number(g, *axis.plane_outputs, DType::Int64) > kLargestUnfused;
  return is_large.where(fused, exact).to(DType::Float32);
}

Taps nearest_taps(Builder& g, const Resampling& how, const ResizedAxis& axis) {
  const Expr step = step_of(g, how, axis, DType::Float32);
  const Expr source = how.filter == Filter::NearestExact
                          ? nearest_centres(step, axis)
                          : counting(g, axis.output, DType::Float32) * step;
  return {source.to(DType::Int64).at_most(axis.input - 1)};
}

Taps interpolating_taps(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype) {
  const bool is_linear = how.filter == Filter::Linear;
  Expr step = step_of(g, how, axis, dtype);
  if (is_linear) step = unless_unchanged(step, axis);
  const Expr place = counting(g, axis.output, dtype).trailing(1);
  const Expr source = how.align_corners ? place * step : (place + 0.5) * step - 0.5;
  const Expr taps = source.floor() + g.integers(is_linear ? Ints{0, 1} : Ints{-1, 0, 1, 2});
  const Expr distance = (taps - source).abs();
  return {taps.to(DType::Int64).at_least(0).at_most(axis.input - 1),
          is_linear ? 1 - distance : cubic_kernel(distance, kCubicSharpness)};
}

int64_t radius_of(Filter filter) {
  return filter == Filter::Linear ? 1 : filter == Filter::Cubic ? 2 : 3;
}

Expr sinc(const Expr& x) {
  const Expr angle = x * std::numbers::pi;
  return x.equals(0).where(1, angle.apply("Sin") / angle);
}

Expr antialiasing_kernel(Filter filter, const Expr& distance) {
  if (filter == Filter::Linear) return 1 - distance;
  return filter == Filter::Cubic ? cubic_kernel(distance, -0.5)
                                 : sinc(distance) * sinc(distance / 3);
}

// The kernel widens with the step, and is renormalised where it leaves the input.
Taps antialiasing_taps(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype) {
  const int64_t radius = radius_of(how.filter);
  const Expr step = unless_unchanged(step_of(g, how, axis, dtype), axis);
  const Expr stretch = step.at_least(1);
  const Expr support = stretch * radius;
  const Dim count = read_count(g, (support.apply("Ceil").to(DType::Int64) * 2 + 1).trailing(1));

  const Expr centre = (counting(g, axis.output, dtype).trailing(1) + 0.5) * step;
  const Expr taps = (centre - support + 0.5).to(DType::Int64).at_least(0) + counting(g, count);
  const Expr distance = ((centre.like(taps) - centre + 0.5) / stretch).abs();
  const Expr weights = ((distance < radius) & (taps < axis.input))
                           .where(antialiasing_kernel(how.filter, distance), 0);
  const Expr total = weights.sum({1}, true);
  return {taps.at_most(axis.input - 1), weights / total.equals(0).where(1, total)};
}

}  // namespace

Expr cubic_kernel(const Expr& distance, double sharpness) {
  const Expr near = (distance * (sharpness + 2) - (sharpness + 3)) * distance.squared() + 1;
  const Expr far = (((distance - 5) * distance + 8) * distance - 4) * sharpness;
  return (distance < 1).where(near, far);
}

Taps resampling_taps(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype) {
  if (how.is_nearest()) return nearest_taps(g, how, axis);
  return how.antialias ? antialiasing_taps(g, how, axis, dtype)
                       : interpolating_taps(g, how, axis, dtype);
}

}  // namespace symport::nn
