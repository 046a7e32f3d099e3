#include "symbolics/aten/nn/resampling.h"

#include "symbolics/aten/math/elementary.h"

namespace symport::nn {
namespace {

// The distance between two outputs, in inputs.
Expr step_of(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype) {
  if (how.align_corners) {
    return number(g, (axis.input - 1) * min(axis.output - 1, 1), dtype) / max(axis.output - 1, 1);
  }
  if (axis.computed_factor) return (1 / Expr(g, axis.computed_factor)).to(dtype);
  return axis.factor ? number(g, 1 / *axis.factor, dtype)
                     : number(g, axis.input, dtype) / axis.output;
}

// PyTorch copies an axis that keeps its size, even if the factor is not 1.
Expr unless_unchanged(const Expr& step, const ResizedAxis& axis) {
  const bool has_factor = axis.factor || axis.computed_factor;
  if (!has_factor || provably_different(axis.input, axis.output)) return step;
  return where(number(step.builder(), axis.input, DType::Int64) == axis.output, 1, step);
}

// Whether PyTorch takes its kernel for large images, for an axis that has `plane_outputs`.
Expr is_large_image(Builder& g, const ResizedAxis& axis) {
  constexpr int64_t kLargestSmall = 128;
  return number(g, *axis.plane_outputs, DType::Int64) > kLargestSmall;
}

// Whether an axis of two or more elements can keep its size or double it, at another factor.
bool may_round_to_whole(const ResizedAxis& axis) {
  const double factor = axis.factor.value_or(0);
  return axis.computed_factor || (factor > 1 && factor < 1.5) || (factor > 2 && factor < 2.5);
}

// For small images and for gradients, PyTorch ignores the factor of an axis that keeps or doubles
// its size.
Expr nearest_step(const Expr& step, const Resampling& how, const ResizedAxis& axis) {
  if (!may_round_to_whole(axis) || !(axis.plane_outputs || how.is_backward)) return step;
  Builder& g = step.builder();
  const Expr output = number(g, axis.output, DType::Int64);
  const Expr whole = where(output == axis.input, 1, where(output == axis.input * 2, 0.5, step));
  return how.is_backward ? whole : where(is_large_image(g, axis), step, whole);
}

// Most of PyTorch's kernels round the pixel's centre in a fused multiply-add, which decides ties.
Expr nearest_centres(const Expr& step, const ResizedAxis& axis) {
  Builder& g = step.builder();
  const Expr exact = (counting(g, axis.output, DType::Float64) + 0.5) * step;
  const Expr fused = (exact - 0.5).to(DType::Float32).to(DType::Float64) + 0.5;
  if (!axis.plane_outputs) return fused.to(DType::Float32);
  return where(is_large_image(g, axis), fused, exact).to(DType::Float32);
}

Taps nearest_taps(Builder& g, const Resampling& how, const ResizedAxis& axis) {
  const Expr step = step_of(g, how, axis, DType::Float32);
  const Expr source =
      how.filter == Filter::NearestExact
          ? nearest_centres(step, axis)
          : counting(g, axis.output, DType::Float32) * nearest_step(step, how, axis);
  return {minimum(source.to(DType::Int64), axis.input - 1)};
}

Taps interpolating_taps(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype) {
  const bool is_linear = how.filter == Filter::Linear;
  Expr step = step_of(g, how, axis, dtype);
  if (is_linear) step = unless_unchanged(step, axis);
  const Expr place = counting(g, axis.output, dtype).trailing(1);
  const Expr source = how.align_corners ? place * step : (place + 0.5) * step - 0.5;
  const Expr taps = floor(source) + g.integers(is_linear ? Ints{0, 1} : Ints{-1, 0, 1, 2});
  const Expr distance = abs(taps - source);
  return {minimum(maximum(taps.to(DType::Int64), 0), axis.input - 1),
          is_linear ? 1 - distance : cubic_kernel(distance, kCubicSharpness)};
}

int64_t radius_of(Filter filter) {
  return filter == Filter::Linear ? 1 : filter == Filter::Cubic ? 2 : 3;
}

Expr antialiasing_kernel(Filter filter, const Expr& distance) {
  if (filter == Filter::Linear) return 1 - distance;
  return filter == Filter::Cubic ? cubic_kernel(distance, -0.5)
                                 : math::sinc(distance) * math::sinc(distance / 3);
}

// The kernel widens with the step, and is renormalised where it leaves the input.
Taps antialiasing_taps(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype) {
  const int64_t radius = radius_of(how.filter);
  const Expr step = unless_unchanged(step_of(g, how, axis, dtype), axis);
  const Expr stretch = maximum(step, 1);
  const Expr support = stretch * radius;
  const Dim count = read_count((ceil(support).to(DType::Int64) * 2 + 1).trailing(1));

  const Expr centre = (counting(g, axis.output, dtype).trailing(1) + 0.5) * step;
  const Expr taps = maximum((centre - support + 0.5).to(DType::Int64), 0) + counting(g, count);
  const Expr distance = abs((centre.like(taps) - centre + 0.5) / stretch);
  const Expr weights =
      where(distance < radius && taps < axis.input, antialiasing_kernel(how.filter, distance), 0);
  const Expr total = weights.sum({1}, true);
  return {minimum(taps, axis.input - 1), weights / where(total == 0, 1, total)};
}

}  // namespace

Taps resampling_taps(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype) {
  if (how.is_nearest()) return nearest_taps(g, how, axis);
  return how.antialias ? antialiasing_taps(g, how, axis, dtype)
                       : interpolating_taps(g, how, axis, dtype);
}

}  // namespace symport::nn
