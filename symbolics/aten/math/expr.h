// Arithmetic notation for ONNX values, so that a formula reads as it does on paper.
#pragma once

#include <limits>
#include <optional>
#include <string>

#include "ir/ops.h"
#include "symbolics/operand.h"

namespace symport::math {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// A value and the builder that continues from it. Nothing here promotes types.
class Expr {
 public:
  Expr(Builder& g, Value value) : g_(&g), value_(value) {}

  // NOLINTBEGIN(google-explicit-constructor): builders take these, and symbolics return them.
  operator Value() const { return value_; }
  operator Operand() const { return value_; }
  // NOLINTEND(google-explicit-constructor)

  Builder& builder() const { return *g_; }
  Value value() const { return value_; }
  DType dtype() const { return value_.dtype(); }
  const Shape& shape() const { return value_.shape(); }
  int64_t rank() const { return value_.rank(); }
  const Dim& dim(int64_t axis) const { return value_.dim(axis); }
  // The number that this is, if it is a literal of one element.
  std::optional<double> constant() const { return Operand(value_).constant(); }

  // Another value of the same builder.
  Expr with(Value other) const { return {*g_, other}; }
  // A scalar of the same element type.
  Expr like(double number) const { return with(scalar_like(*g_, number, value_)); }
  Expr like_size(const Dim& size) const { return with(g_->dim(size)).to(dtype()); }
  // A tensor of the same type and shape.
  Expr filled(double number) const { return with(full(*g_, shape(), number, dtype())); }
  // 0, 1, 2, ... along one axis, as int64 that broadcasts against this.
  Expr positions(int64_t axis) const;

  Expr apply(std::string op, Attributes attributes = {}) const;
  Expr to(DType dtype) const { return with(cast(*g_, value_, dtype)); }
  // In float32 if this is a 16-bit float, and in int32 if it is bool or a narrower integer.
  Expr widened() const;

  Expr reshape(const Shape& shape) const { return with(symport::reshape(*g_, value_, shape)); }
  Expr flatten() const { return reshape({product(shape())}); }
  Expr expand(const Shape& shape) const { return with(symport::expand(*g_, value_, shape)); }
  Expr unsqueeze(const Ints& axes) const { return with(symport::unsqueeze(*g_, value_, axes)); }
  Expr squeeze(const Ints& axes) const { return with(symport::squeeze(*g_, value_, axes)); }
  Expr move_axis(int64_t from, int64_t to) const;
  Expr slice(int64_t axis, const Dim& start, const Dim& end = kToEnd) const;
  Expr select(int64_t axis, const Dim& index) const;
  // index_select and gather.
  Expr take(int64_t axis, Value indices) const;
  Expr take_along(int64_t axis, Value indices) const;

 private:
  Builder* g_;
  Value value_;
};

// One side of an operation: an expression, or a number that takes the type of the other side.
class Side {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Side(Expr expr) : expr_(expr) {}
  Side(double number) : number_(number) {}
  // NOLINTEND(google-explicit-constructor)

  Expr beside(const Side& other) const { return expr_ ? *expr_ : other.expr_->like(number_); }

 private:
  std::optional<Expr> expr_;
  double number_ = 0;
};

DType widened(DType dtype);
// The greatest finite number of a floating type.
double largest_finite(DType dtype);

Expr apply(std::string op, const Side& a, const Side& b, Attributes attributes = {});

inline Expr operator+(const Side& a, const Side& b) { return apply("Add", a, b); }
inline Expr operator-(const Side& a, const Side& b) { return apply("Sub", a, b); }
inline Expr operator*(const Side& a, const Side& b) { return apply("Mul", a, b); }
inline Expr operator/(const Side& a, const Side& b) { return apply("Div", a, b); }
Expr operator-(Expr x);

inline Expr operator!(Expr x) { return x.apply("Not"); }
inline Expr operator&&(Expr a, Expr b) { return apply("And", a, b); }
inline Expr operator||(Expr a, Expr b) { return apply("Or", a, b); }

inline Expr operator==(const Side& a, const Side& b) { return apply("Equal", a, b); }
inline Expr operator!=(const Side& a, const Side& b) { return !apply("Equal", a, b); }
inline Expr operator<(const Side& a, const Side& b) { return apply("Less", a, b); }
inline Expr operator>(const Side& a, const Side& b) { return apply("Greater", a, b); }
inline Expr operator<=(const Side& a, const Side& b) { return apply("LessOrEqual", a, b); }
inline Expr operator>=(const Side& a, const Side& b) { return apply("GreaterOrEqual", a, b); }

Expr where(Expr condition, const Side& yes, const Side& no);
// These two propagate NaN.
Expr maximum(const Side& a, const Side& b);
Expr minimum(const Side& a, const Side& b);
Expr clamp(Expr x, double low, double high);
// x * factor, with no node if the factor is 1.
Expr scaled(Expr x, double factor);
Expr join(const std::vector<Expr>& parts, int64_t axis);

Expr abs(Expr x);
inline Expr exp(Expr x) { return x.apply("Exp"); }
inline Expr log(Expr x) { return x.apply("Log"); }
inline Expr sqrt(Expr x) { return x.apply("Sqrt"); }
inline Expr sin(Expr x) { return x.apply("Sin"); }
inline Expr cos(Expr x) { return x.apply("Cos"); }
inline Expr tanh(Expr x) { return x.apply("Tanh"); }
inline Expr sigmoid(Expr x) { return x.apply("Sigmoid"); }
inline Expr floor(Expr x) { return x.apply("Floor"); }
inline Expr ceil(Expr x) { return x.apply("Ceil"); }
inline Expr round(Expr x) { return x.apply("Round"); }
inline Expr pow(const Side& a, const Side& b) { return apply("Pow", a, b); }
// These two are false throughout for integers.
Expr is_nan(Expr x);
Expr is_infinite(Expr x);

}  // namespace symport::math
