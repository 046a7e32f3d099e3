#include "symbolics/aten/quantized/grid.h"

#include <array>
#include <cmath>

#include "ir/formulas.h"
#include "symbolics/arguments.h"

namespace symport::quantized {
namespace {

// PyTorch's kernels lose accuracy below this scale, and take the other for a tensor of zeros.
constexpr double kSmallestScale = 6.1e-5F;
constexpr double kScaleOfZeros = 0.1;

bool has_operators(DType steps) { return is_integer(steps) && size_of(steps) <= 2; }

// A scale or a zero point as a float32 that broadcasts against the tensor.
Expr spread(Builder& g, Value parameter, int64_t axis, Value tensor) {
  const Expr real = Expr(g, parameter).to(DType::Float32);
  return real.rank() == 0 ? real : real.trailing(tensor.rank() - axis - 1);
}

Attributes attributes_of(const Grid& grid) {
  return grid.scale.rank() == 0 ? Attributes{} : Attributes{{"axis", grid.axis}};
}

// Runtimes and vendors' tools read these as constants only, so a buffer is converted here and now.
Value parameter(Builder& g, const Operand& operand, DType dtype) {
  if (const Tensor* known = operand.value() ? operand.value().constant() : nullptr) {
    const Ints sizes = known->count() == 1 ? Ints{} : Ints{known->count()};
    return g.constant(Tensor::from_reals(dtype, sizes, known->reals()));
  }
  const Expr value = as_expr(g, operand, dtype);
  return product(value.shape()) == 1 ? value.reshape({}) : value.flatten();
}

bool is_same(Value a, Value b) { return a.constant() && *a.constant() == *b.constant(); }

}  // namespace

Grid Grid::of(Builder& g, const Operand& scale, const Operand& zero_point, DType steps,
              int64_t axis) {
  const Value scales = parameter(g, scale, DType::Float32);
  const Operand zero = zero_point.is_none() ? full(g, scales.shape(), 0, steps) : zero_point;
  return {scales, parameter(g, zero, steps), axis};
}

std::optional<Grid> Grid::under(Value reals) {
  const Node* node = reals ? reals.producer("DequantizeLinear") : nullptr;
  if (!node) return std::nullopt;
  return Grid{node->input(1), node->input(2), node->attributes.integer("axis", 0)};
}

Grid Grid::spanning(Builder& g, Value least, Value greatest, int64_t first, int64_t levels,
                    DType steps, bool is_symmetric) {
  const auto count = static_cast<double>(levels);
  const Expr low = minimum(Expr(g, least), 0);
  const Expr high = maximum(Expr(g, greatest), 0);
  Expr scale = (high - low) / count;
  scale = where(scale == 0, kScaleOfZeros, scale);
  Expr offset = symport::round(-low / scale);
  if (is_symmetric) {
    const double above = std::floor(count / 2);
    const Expr has_both_signs = low < 0 && high > 0;
    scale = where(has_both_signs, maximum(-low / (above + 1), high / above), scale);
    const double middle = std::nearbyint(static_cast<double>(first) + count / 2);
    offset = where(has_both_signs, middle - static_cast<double>(first), offset);
  }
  if (first != 0) offset = offset + static_cast<double>(first);
  return {maximum(scale, kSmallestScale), offset.to(steps)};
}

Value Grid::quantize(Builder& g, Value reals) const {
  const Expr x = Expr(g, reals).to(DType::Float32);
  const DType steps = zero_point.dtype();
  if (has_operators(steps))
    return g.op("QuantizeLinear", {x, scale, zero_point}, attributes_of(*this));
  const Expr scaled = x / spread(g, scale, axis, x);
  const Expr offset = spread(g, zero_point, axis, x);
  if (is_floating(steps)) return symport::round(scaled + offset);
  const auto [first, last] = limits_of(steps);
  return clamp((symport::round(scaled) + offset).to(DType::Float64), first, last).to(steps);
}

// Limiting the reals, and not the steps, leaves the pair of nodes together.
Value Grid::quantize(Builder& g, Value reals, int64_t first, int64_t last) const {
  const Limits wanted{static_cast<double>(first), static_cast<double>(last)};
  if (wanted == limits_of(zero_point.dtype())) return quantize(g, reals);
  const Expr x = Expr(g, reals).to(DType::Float32);
  const auto real = [&](double step) {
    return (step - spread(g, zero_point, axis, x)) * spread(g, scale, axis, x);
  };
  const Expr low = real(wanted.least);
  const Expr high = real(wanted.greatest);
  return quantize(g, low.rank() == 0 ? clamp(x, low, high) : minimum(maximum(x, low), high));
}

Value Grid::dequantize(Builder& g, Value steps) const {
  if (!has_operators(zero_point.dtype())) {
    return (Expr(g, steps).to(DType::Float32) - spread(g, zero_point, axis, steps)) *
           spread(g, scale, axis, steps);
  }
  // Not op(), which would fold a small weight into floats.
  return g
      .typed_op("DequantizeLinear", {steps, scale, zero_point}, attributes_of(*this),
                {{DType::Float32, steps.shape()}})
      .output();
}

Value steps_of(Value reals) {
  if (!Grid::under(reals)) unsupported("the tensor's integers are not of 8 bits, or are not known");
  return reals.producer()->input(0);
}

DType steps_type(int64_t scalar_type) {
  constexpr int64_t kQInt8 = 12;
  constexpr std::array kTypes{DType::Int8, DType::UInt8, DType::Int32};
  if (scalar_type < kQInt8 || scalar_type >= kQInt8 + std::ssize(kTypes)) {
    unsupported("a quantized type other than qint8, quint8 and qint32");
  }
  return kTypes[scalar_type - kQInt8];
}

Value round_dynamically(Builder& g, Value reals, bool reduce_range, DType steps) {
  const auto extreme = [&](const char* op) {
    return reduce(g, op, reals, all_axes(reals.rank()), false);
  };
  const int64_t levels = reduce_range ? 127 : 255;
  const int64_t first = is_unsigned(steps) ? 0 : -(levels + 1) / 2;
  return Grid::spanning(g, extreme("ReduceMin"), extreme("ReduceMax"), first, levels, steps)
      .round(g, reals);
}

Operand requantize(Builder& g, const Call& call, const Operand& results) {
  if (results.is(Operand::Kind::List)) {
    Operands items;
    for (const Operand& item : results.items()) items.push_back(requantize(g, call, item));
    return items;
  }
  if (!results.is(Operand::Kind::Tensor) || !is_floating(results.value().dtype())) return results;
  const Reals& traced = call.node().attributes.reals(kQuantized);
  Grid grid = Grid::of(g, Operand::real(traced[0]), Operand::real(traced[1]),
                       static_cast<DType>(static_cast<int>(traced[2])));
  // A grid that is computed at run time is handed on; the trace saw only one of its values.
  const std::optional<Grid> given = Grid::under(call.at(0).value());
  if (given && !given->scale.constant() && call.name().starts_with("aten::")) grid = *given;
  const std::optional<Grid> own = Grid::under(results.value());
  const bool is_on_grid =
      own && (!own->scale.constant() || !own->zero_point.constant() ||
              (is_same(grid.scale, own->scale) && is_same(grid.zero_point, own->zero_point)));
  return is_on_grid ? results : grid.round(g, results.value());
}

}  // namespace symport::quantized
