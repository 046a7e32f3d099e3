#include "symbolics/aten/math/reduction.h"

#include <algorithm>
#include <cmath>

#include "ir/formulas.h"

namespace symport::math {
namespace {

Expr greatest_flag(Expr x, const Reduction& over) {
  return over.apply("ReduceMax", x.to(DType::Bool).to(DType::Int32));
}

}  // namespace

Reduction Reduction::of(const Call& call, Value x) {
  Ints axes = call.has("dim") ? call.axes("dim", x) : Ints{};
  if (axes.empty() || x.rank() == 0) axes = all_axes(x.rank());
  std::ranges::sort(axes);
  return {axes, call.flag("keepdim")};
}

Dim Reduction::count(Value x) const {
  Dim total = 1;
  for (const int64_t axis : axes) total = total * x.dim(axis);
  return total;
}

Expr Reduction::apply(const std::string& op, Expr x) const {
  // No reduction takes every narrow integer type.
  const Expr wide = is_floating(x.dtype()) || axes.empty() ? x : x.widened();
  return wide.reduce(op, axes, keep_dims).to(x.dtype());
}

Expr mean(Expr x, const Reduction& over) {
  // The mean of nothing is NaN, where ReduceMean leaves it open and ONNX Runtime gives 0.
  if (provably_less(0, over.count(x))) return over.apply("ReduceMean", x);
  const Expr total = sum(x.widened(), over);
  return (total / over.count(x)).to(x.dtype());
}

Expr any(Expr x, const Reduction& over) { return greatest_flag(x, over) > 0; }
Expr all(Expr x, const Reduction& over) { return greatest_flag(!x.to(DType::Bool), over) < 1; }

Expr count_nonzero(Expr x, const Reduction& over) {
  return sum(x.to(DType::Bool).to(DType::Int64), over);
}

Expr extreme(Extreme which, Expr x, const Reduction& over) {
  if (over.axes.empty()) return x;
  const Expr found = over.apply(which == Extreme::Greatest ? "ReduceMax" : "ReduceMin", x);
  // These skip most NaNs in ONNX Runtime. Clipping to zero leaves nothing else.
  return is_floating(x.dtype()) ? found + sum(clamp(x, 0, 0), over) : found;
}

Expr vector_norm(Expr x, double order, const Reduction& over) {
  if (order == 0) return count_nonzero(x, over).to(x.dtype());
  if (over.axes.empty()) return abs(x);
  if (order == 1) return over.apply("ReduceL1", x);
  if (order == 2) return over.apply("ReduceL2", x.widened()).to(x.dtype());
  if (std::isinf(order)) {
    const Expr found = extreme(order > 0 ? Extreme::Greatest : Extreme::Least, abs(x), over);
    return is_often_zero(over.count(x)) ? maximum(found, 0) : found;
  }
  return pow(sum(pow(abs(x.widened()), order), over), 1 / order).to(x.dtype());
}

Expr order_key(Expr x, Extreme nan_is) {
  const Expr wide = x.widened();
  if (!is_floating(x.dtype())) return wide;
  // Infinity steps down to make room for NaN.
  const double largest = limits_of(wide.dtype()).greatest;
  return nan_is == Extreme::Greatest ? where(is_nan(wide), kInfinity, minimum(wide, largest))
                                     : where(is_nan(wide), -kInfinity, maximum(wide, -largest));
}

Expr arg_extreme(Extreme which, Expr x, int64_t axis, bool keep_dims) {
  const Attributes along{{"axis", normalize_axis(axis, x.rank())}, {"keepdims", keep_dims}};
  return order_key(x, which).apply(which == Extreme::Greatest ? "ArgMax" : "ArgMin", along);
}

Expr summand(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  return x.to(call.dtype("dtype").value_or(is_floating(x.dtype()) ? x.dtype() : DType::Int64));
}

}  // namespace symport::math
