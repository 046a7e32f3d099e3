// Evenly spaced numbers, and the windows that are functions of them.
#include <cmath>
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {
namespace {

// Integers up to this size are exact in a double.
constexpr double kLargestWhole = 0x1p53;

Operand argument_or(const Call& call, std::string_view name, int64_t fallback) {
  return call.has(name) ? call[name] : Dim(fallback);
}

// The operand as an integer, if it is sure to be a whole number.
std::optional<Dim> whole_number(const Call& call, const Operand& operand) {
  if (!is_floating(dtype_of(call, operand))) return call.to_dim(operand);
  const std::optional<double> known = operand.constant();
  if (!known || *known != std::trunc(*known) || std::abs(*known) > kLargestWhole) return {};
  return static_cast<int64_t>(*known);
}

Expr scalar(Builder& g, const Operand& operand, DType dtype) {
  return {g, regroup(g, to_tensor(g, operand, dtype), {})};
}

// Not a floating Range, which adds up its rounding errors.
Expr spaced(Expr start, Expr step, const Dim& count) {
  return step.like(iota(step.builder(), count)) * step + start;
}

Operand arange(Builder& g, const Call& call) {
  const Operand start = argument_or(call, "start", 0);
  const Operand step = argument_or(call, "step", 1);
  const Operand& end = call["end"];
  const bool has_fraction = is_floating(result_type({start, end, step}, call.default_float()));
  const DType dtype =
      call.dtype("dtype").value_or(has_fraction ? call.default_float() : DType::Int64);

  // For int64 alone, PyTorch truncates the arguments before it counts the steps.
  const auto whole = [&](const Operand& x) {
    return dtype == DType::Int64 ? call.to_dim(x) : whole_number(call, x);
  };
  const std::optional<Dim> first = whole(start);
  const std::optional<Dim> stride = whole(step);
  if (const std::optional<Dim> stop = whole(end); first && stride && stop) {
    return cast(g, g.op("Range", {g.dim(*first), g.dim(*stop), g.dim(*stride)}), dtype);
  }
  const auto real = [&](const Operand& x) { return scalar(g, x, DType::Float64); };
  const Dim count = call.to_dim(ceil((real(end) - real(start)) / real(step)));
  const DType exact = is_floating(dtype) ? DType::Float64 : DType::Int64;
  return spaced(scalar(g, start, exact), scalar(g, step, exact), count).to(dtype);
}

// torch.range includes its end.
Operand closed_range(Builder& g, const Call& call) {
  const Expr start = scalar(g, call["start"], DType::Float64);
  const Expr step = scalar(g, argument_or(call, "step", 1), DType::Float64);
  const Dim count = call.to_dim((scalar(g, call["end"], DType::Float64) - start) / step) + 1;
  return spaced(start, step, count).to(dtype_or_float(call));
}

DType working_type(DType dtype) {
  return is_floating(dtype) && dtype != DType::Float64 ? DType::Float32 : DType::Float64;
}

Operand linspace(Builder& g, const Call& call) {
  const DType dtype = dtype_or_float(call);
  const auto bound = [&](std::string_view name) {
    return scalar(g, call[name], dtype).to(working_type(dtype));
  };
  return math::evenly_spaced(bound("start"), bound("end"), call.size("steps")).to(dtype);
}

Operand logspace(Builder& g, const Call& call) {
  const DType dtype = dtype_or_float(call);
  const auto bound = [&](std::string_view name) {
    return scalar(g, call[name], dtype).to(DType::Float64);
  };
  const Value exponents = math::evenly_spaced(bound("start"), bound("end"), call.size("steps"));
  return pow(as_expr(g, call["base"], DType::Float64), exponents).to(dtype);
}

bool is_periodic(const Call& call) { return !call.has("periodic") || call.flag("periodic"); }

// `curve` maps places in [0, 1] to the window's heights.
template <typename Curve>
Operand window(Builder& g, const Call& call, Curve curve) {
  const DType dtype = dtype_or_float(call);
  const Dim length = call.size("window_length");
  const Dim span = max(is_periodic(call) ? length : length - 1, 1);
  const Expr heights = curve(counting(g, length, working_type(dtype)) / span);
  if (provably_different(length, 1)) return heights.to(dtype);
  return where(number(g, length, DType::Int64) == 1, 1, heights).to(dtype);
}

// The sum over k of weights[k] * cos(2 pi k x).
Operand cosine_window(Builder& g, const Call& call, const Reals& weights) {
  return window(g, call, [&](Expr x) {
    Expr sum = x.like(weights.front());
    for (size_t k = 1; k < weights.size(); ++k)
      sum = cos(x * (2 * std::numbers::pi * k)) * weights[k] + sum;
    return sum;
  });
}

Operand hann_window(Builder& g, const Call& call) { return cosine_window(g, call, {0.5, -0.5}); }

Operand hamming_window(Builder& g, const Call& call) {
  const double alpha = call.has("alpha") ? call.real("alpha") : 0.54;
  return cosine_window(g, call, {alpha, call.has("beta") ? -call.real("beta") : -0.46});
}

Operand blackman_window(Builder& g, const Call& call) {
  return cosine_window(g, call, {0.42, -0.5, 0.08});
}

Operand bartlett_window(Builder& g, const Call& call) {
  return window(g, call, [](Expr x) { return minimum(x * 2, 2 - x * 2); });
}

Operand kaiser_window(Builder& g, const Call& call) {
  const std::optional<int64_t> length = call.size("window_length").constant();
  if (!length) unsupported("a 'window_length' that is not a constant");
  const double beta = std::abs(call.has("beta") ? call.real("beta") : 12);
  const double half = static_cast<double>(is_periodic(call) ? *length : *length - 1) / 2;
  Reals heights(*length, 1);
  for (int64_t i = 0; *length > 1 && i < *length; ++i) {
    const double x = static_cast<double>(i) / half - 1;
    heights[i] = std::cyl_bessel_i(0, beta * std::sqrt(1 - x * x)) / std::cyl_bessel_i(0, beta);
  }
  const DType dtype = dtype_or_float(call);
  return g.constant(Tensor::from_reals(dtype, {*length}, heights));
}

}  // namespace

void register_ranges(Registry& registry) {
  add_all(registry, {"arange"}, arange);
  add_all(registry, {"range"}, closed_range);
  add_all(registry, {"linspace"}, linspace);
  add_all(registry, {"logspace"}, logspace);
  add_all(registry, {"hann_window"}, hann_window);
  add_all(registry, {"hamming_window"}, hamming_window);
  add_all(registry, {"blackman_window"}, blackman_window);
  add_all(registry, {"bartlett_window"}, bartlett_window);
  add_all(registry, {"kaiser_window"}, kaiser_window);
}

}  // namespace symport::tensor_ops
