#include "symbolics/aten/math/expr.h"

namespace symport::math {
namespace {

Expr extreme(bool greatest, Expr a, Expr b) {
  if (a.dtype() == DType::Bool) return greatest ? a || b : a && b;
  return apply(greatest ? "Max" : "Min", a, b);
}

Expr nowhere(Expr x) { return x.with(full(x.builder(), x.shape(), 0, DType::Bool)); }

}  // namespace

Expr Expr::positions(int64_t axis) const {
  Ints trailing = all_axes(rank() - normalize_axis(axis, rank()));
  trailing.erase(trailing.begin());
  return with(iota(*g_, dim(axis))).unsqueeze(trailing);
}

Expr Expr::apply(std::string op, Attributes attributes) const {
  return with(g_->op(std::move(op), {value_}, std::move(attributes)));
}

Expr Expr::widened() const { return to(math::widened(dtype())); }

Expr Expr::move_axis(int64_t from, int64_t to) const {
  return with(symport::move_axis(*g_, value_, from, to));
}

Expr Expr::slice(int64_t axis, const Dim& start, const Dim& end) const {
  return with(symport::slice(*g_, value_, axis, start, end));
}

Expr Expr::select(int64_t axis, const Dim& index) const {
  return with(symport::select(*g_, value_, axis, index));
}

Expr Expr::take(int64_t axis, Value indices) const {
  return with(g_->op("Gather", {value_, indices}, {{"axis", normalize_axis(axis, rank())}}));
}

Expr Expr::take_along(int64_t axis, Value indices) const {
  const Attributes along{{"axis", normalize_axis(axis, rank())}};
  return with(g_->op("GatherElements", {value_, indices}, along));
}

DType widened(DType dtype) {
  if (size_of(dtype) >= 4) return dtype;
  return is_floating(dtype) ? DType::Float32 : DType::Int32;
}

double largest_finite(DType dtype) {
  if (dtype == DType::Float16) return 0x1.ffcp15;
  if (dtype == DType::BFloat16) return 0x1.fep127;
  if (dtype == DType::Float32) return std::numeric_limits<float>::max();
  return std::numeric_limits<double>::max();
}

Expr apply(std::string op, const Side& a, const Side& b, Attributes attributes) {
  const Expr left = a.beside(b);
  return left.with(left.builder().op(std::move(op), {left, b.beside(a)}, std::move(attributes)));
}

Expr operator-(Expr x) { return is_unsigned(x.dtype()) ? 0 - x : x.apply("Neg"); }

Expr where(Expr condition, const Side& yes, const Side& no) {
  return condition.with(
      condition.builder().op("Where", {condition, yes.beside(no), no.beside(yes)}));
}

Expr maximum(const Side& a, const Side& b) { return extreme(true, a.beside(b), b.beside(a)); }
Expr minimum(const Side& a, const Side& b) { return extreme(false, a.beside(b), b.beside(a)); }

Expr clamp(Expr x, double low, double high) {
  return x.with(x.builder().op("Clip", {x, x.like(low), x.like(high)}));
}

Expr scaled(Expr x, double factor) { return factor == 1 ? x : x * factor; }

Expr join(const std::vector<Expr>& parts, int64_t axis) {
  const Expr& first = parts.at(0);
  return first.with(concat(first.builder(), Values(parts.begin(), parts.end()), axis));
}

Expr abs(Expr x) { return is_unsigned(x.dtype()) || x.dtype() == DType::Bool ? x : x.apply("Abs"); }

Expr is_nan(Expr x) { return is_floating(x.dtype()) ? x.apply("IsNaN") : nowhere(x); }
Expr is_infinite(Expr x) { return is_floating(x.dtype()) ? x.apply("IsInf") : nowhere(x); }

}  // namespace symport::math
