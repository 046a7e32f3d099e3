// Finite differences and the trapezoidal rule.
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

Expr all_but_first(Expr x, int64_t axis) { return x.slice(axis, 1); }
Expr all_but_last(Expr x, int64_t axis) { return x.slice(axis, 0, -1); }

Expr differences(Expr x, int64_t axis) {
  return apply(x.dtype() == DType::Bool ? "Xor" : "Sub", all_but_first(x, axis),
               all_but_last(x, axis));
}

Operand diff(Builder& g, const Call& call) {
  const int64_t order = call.integer("n");
  if (order == 0) return call["self"];
  const DType dtype = call.promoted({"self", "prepend", "append"});
  Exprs parts;
  for (const char* name : {"prepend", "self", "append"}) {
    if (call.has(name)) parts.emplace_back(g, call.tensor(name, dtype));
  }
  const int64_t axis = call.axis("dim", parts.front());
  Expr x = join(parts, axis);
  for (int64_t i = 0; i < order; ++i) x = differences(x, axis);
  return x;
}

Symbolic trapezoid(bool cumulative) {
  return [cumulative](Builder& g, const Call& call) -> Operand {
    const DType dtype = floating_type(call, call.promoted({"y", "x"}));
    const Expr y(g, call.tensor("y", widened(dtype)));
    const int64_t axis = call.axis("dim", y);
    Expr widths(g, call.tensor(call.has("x") ? "x" : "dx", y.dtype()));
    if (call.has("x")) {
      if (widths.rank() == 1) widths = widths.along(axis, y.rank());
      widths = widths.with(raise_rank(g, widths, y.rank()));
      widths = differences(widths, axis);
    }
    const Expr areas = (all_but_last(y, axis) + all_but_first(y, axis)) * (widths * 0.5);
    return (cumulative ? areas.running_sum(axis) : sum(areas, {{axis}})).to(dtype);
  };
}

// The slope of the parabola through each three neighbours. `spacing` is one distance, or the
// coordinates of the samples.
Expr derivative(Expr y, int64_t axis, Expr spacing, int64_t edge_order) {
  const bool is_even = spacing.rank() == 0;
  const Expr steps = is_even ? spacing : differences(spacing.along(axis, y.rank()), axis);
  const auto step_range = [&](int64_t start, int64_t end) {
    return is_even ? steps : steps.slice(axis, start, end);
  };
  const Expr slopes = differences(y, axis) / steps;
  const Expr bends = differences(slopes, axis) / (step_range(0, -1) + step_range(1, kToEnd));
  const Expr inner = is_even ? (y.slice(axis, 2) - y.slice(axis, 0, -2)) / (steps * 2)
                             : all_but_last(slopes, axis) + bends * step_range(0, -1);
  Expr first = slopes.slice(axis, 0, 1);
  Expr last = slopes.slice(axis, -1);
  if (edge_order == 2) {
    first = first - bends.slice(axis, 0, 1) * step_range(0, 1);
    last = last + bends.slice(axis, -1) * step_range(-1, kToEnd);
  }
  return join({first, inner, last}, axis).with_shape(y.shape());
}

Operand gradient(Builder& g, const Call& call) {
  const Operand& self = call["self"];
  const Ints axes =
      call.has("dim") ? call.axes("dim", self.value()) : all_axes(self.value().rank());
  const Operand spacings = call.has("spacing") ? call["spacing"] : Operand(Dim(1));
  Values results;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Operand& spacing = spacings.is(Operand::Kind::List) ? spacings.items().at(i) : spacings;
    const DType dtype = floating_type(call, result_type({self, spacing}, call.default_float()));
    const Expr y = as_expr(g, self, widened(dtype));
    const Expr distances = as_expr(g, spacing, y.dtype());
    results.push_back(derivative(y, axes[i], distances, call.integer("edge_order")).to(dtype));
  }
  return results;
}

}  // namespace

void register_differences(Registry& registry) {
  add_all(registry, {"diff"}, diff);
  add_all(registry, {"trapezoid", "trapz"}, trapezoid(false));
  add_all(registry, {"cumulative_trapezoid"}, trapezoid(true));
  add_all(registry, {"gradient"}, gradient);
}

}  // namespace symport::math
