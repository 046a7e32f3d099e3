// Evenly spaced numbers, and the windows that are functions of them.
#include <cmath>
#include <numbers>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/promotion.h"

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

Value scalar(Builder& g, const Operand& operand, DType dtype) {
  return regroup(g, to_tensor(g, operand, dtype), {});
}

// Not a floating Range, which adds up its rounding errors.
Value spaced(Builder& g, Value start, Value step, const Dim& count) {
  return g.op("Add", {g.op("Mul", {cast(g, iota(g, count), step.dtype()), step}), start});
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
  const Value steps = g.op("Div", {g.op("Sub", {real(end), real(start)}), real(step)});
  const Dim count = call.to_dim(g.op("Ceil", {steps}));
  const DType exact = is_floating(dtype) ? DType::Float64 : DType::Int64;
  return cast(g, spaced(g, scalar(g, start, exact), scalar(g, step, exact), count), dtype);
}

// torch.range includes its end.
Operand closed_range(Builder& g, const Call& call) {
  const Value start = scalar(g, call["start"], DType::Float64);
  const Value step = scalar(g, argument_or(call, "step", 1), DType::Float64);
  const Value span = g.op("Sub", {scalar(g, call["end"], DType::Float64), start});
  const Dim count = call.to_dim(g.op("Div", {span, step})) + 1;
  return cast(g, spaced(g, start, step, count), call.dtype("dtype").value_or(call.default_float()));
}

// Each half is measured from its own end, as in PyTorch, so that both ends are exact.
Value interpolate(Builder& g, Value start, Value end, const Dim& count) {
  const DType dtype = start.dtype();
  const Value last = to_tensor(g, max(count - 1, 1), dtype);
  const Value step = g.op("Div", {g.op("Sub", {end, start}), last});
  const Value places = progression(g, 0, count);
  const Value rising = cast(g, places, dtype);
  const Value from_start = g.op("Add", {g.op("Mul", {rising, step}), start});
  const Value from_end = g.op("Sub", {end, g.op("Mul", {g.op("Sub", {last, rising}), step})});
  const Value is_early = g.op("Less", {places, g.dim(max(floor_div(count, 2), 1))});
  return g.op("Where", {is_early, from_start, from_end});
}

DType working_type(DType dtype) {
  return is_floating(dtype) && dtype != DType::Float64 ? DType::Float32 : DType::Float64;
}

Operand linspace(Builder& g, const Call& call) {
  const DType dtype = call.dtype("dtype").value_or(call.default_float());
  const auto bound = [&](std::string_view name) {
    return cast(g, scalar(g, call[name], dtype), working_type(dtype));
  };
  return cast(g, interpolate(g, bound("start"), bound("end"), call.size("steps")), dtype);
}

Operand logspace(Builder& g, const Call& call) {
  const DType dtype = call.dtype("dtype").value_or(call.default_float());
  const auto bound = [&](std::string_view name) {
    return cast(g, scalar(g, call[name], dtype), DType::Float64);
  };
  const Value exponents = interpolate(g, bound("start"), bound("end"), call.size("steps"));
  return cast(g, g.op("Pow", {call.tensor("base", DType::Float64), exponents}), dtype);
}

bool is_periodic(const Call& call) { return !call.has("periodic") || call.flag("periodic"); }

// `curve` maps places in [0, 1] to the window's heights.
template <typename Curve>
Operand window(Builder& g, const Call& call, Curve curve) {
  const DType dtype = call.dtype("dtype").value_or(call.default_float());
  const DType working = working_type(dtype);
  const Dim length = call.size("window_length");
  const Value span = to_tensor(g, max(is_periodic(call) ? length : length - 1, 1), working);
  Value heights = curve(g.op("Div", {cast(g, progression(g, 0, length), working), span}));
  if (!provably_different(length, 1)) {
    const Value is_single = g.op("Equal", {g.dim(length), g.integer(1)});
    heights = g.op("Where", {is_single, g.scalar(1, working), heights});
  }
  return cast(g, heights, dtype);
}

// The sum over k of weights[k] * cos(2 pi k x).
Operand cosine_window(Builder& g, const Call& call, const Reals& weights) {
  return window(g, call, [&](Value x) {
    Value sum = scalar_like(g, weights.front(), x);
    for (size_t k = 1; k < weights.size(); ++k) {
      const Value angle = g.op("Mul", {x, scalar_like(g, 2 * std::numbers::pi * k, x)});
      sum = g.op("Add", {g.op("Mul", {g.op("Cos", {angle}), scalar_like(g, weights[k], x)}), sum});
    }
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
  return window(g, call, [&](Value x) {
    const Value rising = g.op("Add", {x, x});
    return g.op("Min", {rising, g.op("Sub", {scalar_like(g, 2, x), rising})});
  });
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
  const DType dtype = call.dtype("dtype").value_or(call.default_float());
  return g.constant(Tensor::from_reals(dtype, {*length}, heights));
}

}  // namespace

void register_ranges(Registry& registry) {
  add_aten(registry, {"arange"}, arange);
  add_aten(registry, {"range"}, closed_range);
  add_aten(registry, {"linspace"}, linspace);
  add_aten(registry, {"logspace"}, logspace);
  add_aten(registry, {"hann_window"}, hann_window);
  add_aten(registry, {"hamming_window"}, hamming_window);
  add_aten(registry, {"blackman_window"}, blackman_window);
  add_aten(registry, {"bartlett_window"}, bartlett_window);
  add_aten(registry, {"kaiser_window"}, kaiser_window);
}

}  // namespace symport::tensor_ops
