// The Resize operator serves where it provably samples as PyTorch does. Elsewhere, a runtime's
// rounding would pick another pixel or another output size, so the taps are spelled out.
#include <algorithm>
#include <cmath>

#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/resampling.h"

namespace symport::nn {
namespace {

using Axes = std::vector<ResizedAxis>;

// A multiple of 1 / kFractions times a size is exact in float32.
constexpr int64_t kFractions = 64;

bool is_whole(double x) { return x == std::floor(x); }

Dim scaled_size(Expr factor, const Dim& size) {
  const std::optional<double> known = factor.literal();
  if (known && size.is_constant()) {
    return static_cast<int64_t>(static_cast<double>(size.constant_term()) * *known);
  }
  if (known && is_whole(*known * kFractions)) {
    return floor_div(size * std::llround(*known * kFractions), kFractions);
  }
  return read_count((factor.like(size) * factor).to(DType::Int64).trailing(1));
}

// The overloads name a list of factors, or one for each axis.
std::optional<Expr> factor_of(Builder& g, const Call& call, int64_t axis, int64_t spatial) {
  if (call.has("scale_factors"))
    return as_expr(g, call["scale_factors"].items().at(axis), DType::Float64);
  const std::string name =
      spatial == 1 ? "scales" : fmt::format("scales_{}", "dhw"[3 - spatial + axis]);
  if (!call.has(name) || call[name].constant().value_or(1) <= 0) return std::nullopt;
  return as_expr(g, call[name], DType::Float64);
}

Axes read_axes(Builder& g, const Call& call, const Shape& input) {
  const int64_t spatial = std::ssize(input) - 2;
  Axes axes;
  for (int64_t i = 0; i < spatial; ++i) {
    const std::optional<Expr> factor = factor_of(g, call, i, spatial);
    const Dim& size = input[i + 2];
    const Dim output = call.has("output_size") || !factor ? call.sizes("output_size").at(i)
                                                          : scaled_size(*factor, size);
    axes.push_back({size, output, std::nullopt});
    if (!factor || call.flag("align_corners")) continue;
    axes.back().factor = factor->literal();
    if (!factor->literal()) axes.back().computed_factor = *factor;
  }
  if (spatial == 2) axes[0].plane_outputs = axes[1].plane_outputs = axes[0].output + axes[1].output;
  return axes;
}

// The whole number by which the axis grows, if there is one.
std::optional<int64_t> whole_factor(const ResizedAxis& axis) {
  if (axis.computed_factor) return std::nullopt;
  const double guess = axis.factor.value_or(0);
  constexpr int64_t kLargest = 64;
  for (int64_t factor = 1; factor <= kLargest; ++factor) {
    if (axis.input * factor == axis.output && (guess == 0 || guess == static_cast<double>(factor)))
      return factor;
  }
  return std::nullopt;
}

// PyTorch multiplies by the inverse, which for some factors lands just below a whole number.
bool repeats_evenly(const ResizedAxis& axis) {
  const auto factor = static_cast<double>(whole_factor(axis).value_or(0));
  return factor > 0 && static_cast<float>(1 / factor) * factor >= 1 - std::ldexp(1.0, -25);
}

// The factor, if Resize derives the same size and the same samples from it.
std::optional<double> exact_factor(Builder& g, const ResizedAxis& axis) {
  if (const std::optional<int64_t> whole = whole_factor(axis)) return *whole;
  const double factor = axis.factor.value_or(0);
  const bool may_keep_size = factor > 1 && factor < 1.5;
  if (factor == 0 || may_keep_size || !is_whole(factor * kFractions)) return std::nullopt;
  const Dim output = scaled_size(number(g, factor, DType::Float64), axis.input);
  return output == axis.output ? axis.factor : std::nullopt;
}

bool follows_sizes(const ResizedAxis& axis) {
  return (!axis.factor && !axis.computed_factor) || whole_factor(axis);
}

Attributes resize_attributes(const Resampling& how) {
  using Text = std::string;
  if (how.is_nearest()) {
    return {{"mode", Text("nearest")},
            {"coordinate_transformation_mode", Text("asymmetric")},
            {"nearest_mode", Text("floor")}};
  }
  return {
      {"mode", Text(how.filter == Filter::Cubic ? "cubic" : "linear")},
      {"coordinate_transformation_mode", Text(how.align_corners ? "align_corners" : "half_pixel")}};
}

// Absent if Resize would differ from PyTorch.
Value standard_resize(const Expr& x, const Resampling& how, const Axes& axes) {
  if (how.is_nearest() ? !std::ranges::all_of(axes, repeats_evenly) : how.antialias) return {};
  if (x.dtype() == DType::Float64) return {};
  Builder& g = x.builder();
  Shape shape = sizes_between(x, 0, 2);
  Reals factors{1, 1};
  for (const ResizedAxis& axis : axes) {
    shape.push_back(axis.output);
    if (const std::optional<double> factor = exact_factor(g, axis)) factors.push_back(*factor);
  }
  Values inputs{x, {}};
  if (factors.size() == shape.size()) {
    inputs.push_back(g.constant(Tensor::from_reals(DType::Float32, {x.rank()}, factors)));
  } else if (std::ranges::all_of(axes, follows_sizes)) {
    inputs.insert(inputs.end(), {Value(), g.dims(shape)});
  } else {
    return {};
  }
  return g.with_shape(g.op("Resize", inputs, resize_attributes(how)), shape);
}

bool is_unchanged(const ResizedAxis& axis) { return whole_factor(axis) == 1; }

Operand upsample(Builder& g, const Call& call, Resampling how) {
  const Expr input = argument_at(g, call, 0);
  how.align_corners = call.flag("align_corners");
  const Axes axes = read_axes(g, call, input.shape());
  if (std::ranges::all_of(axes, is_unchanged)) return input;
  if (!how.is_nearest() && !is_floating(input.dtype())) {
    unsupported("interpolating {}, which PyTorch does in fixed point", name_of(input.dtype()));
  }
  if (const Value resized = standard_resize(input, how, axes)) return resized;
  Expr x = how.is_nearest() ? input : input.widened();
  for (int64_t i = std::ssize(axes) - 1; i >= 0; --i) {
    if (!is_unchanged(axes[i]))
      x = apply_taps(x, i + 2, resampling_taps(g, how, axes[i], x.dtype()));
  }
  return x.to(input.dtype());
}

Operand upsample_backward(Builder& g, const Call& call, Resampling how) {
  const Expr grad = argument(g, call, "grad_output");
  how.align_corners = call.flag("align_corners");
  how.is_backward = true;
  const Axes axes = read_axes(g, call, call.sizes("input_size"));
  Expr x = grad.widened();
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    x = spread_taps(x, i + 2, resampling_taps(g, how, axes[i], x.dtype()), axes[i].input);
  }
  return x.to(grad.dtype());
}

}  // namespace

void register_resize(Registry& registry) {
  const auto add = [&](const std::string& name, const Resampling& how) {
    registry.add("aten::" + name,
                 [=](Builder& g, const Call& call) { return upsample(g, call, how); });
    registry.add("aten::" + name + "_backward",
                 [=](Builder& g, const Call& call) { return upsample_backward(g, call, how); });
  };
  for (const int spatial : {1, 2, 3}) {
    add(fmt::format("upsample_nearest{}d", spatial), {Filter::Nearest});
    add(fmt::format("_upsample_nearest_exact{}d", spatial), {Filter::NearestExact});
  }
  add("upsample_linear1d", {Filter::Linear});
  add("upsample_bilinear2d", {Filter::Linear});
  add("upsample_trilinear3d", {Filter::Linear});
  add("upsample_bicubic2d", {Filter::Cubic});
  add("_upsample_bilinear2d_aa", {.filter = Filter::Linear, .antialias = true});
  add("_upsample_bicubic2d_aa", {.filter = Filter::Cubic, .antialias = true});
  add("_upsample_lanczos2d_aa", {.filter = Filter::Lanczos, .antialias = true});
}

}  // namespace symport::nn
