// Formulas in infix notation, for operators that take many nodes to say.
#pragma once

#include <limits>
#include <variant>

#include "symbolics/registry.h"

namespace symport::nn {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// An operand of a formula. A number or a size takes the element type of the other operand.
class Arg {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Arg(Value value) : content_(value) {}
  Arg(double number) : content_(number) {}
  Arg(Dim size) : content_(std::move(size)) {}
  // NOLINTEND(google-explicit-constructor)

  const Value* value() const { return std::get_if<Value>(&content_); }
  Value as(Builder& g, DType dtype) const;

 private:
  std::variant<Value, double, Dim> content_;
};

// A value that knows its builder. A binary operation casts its right operand to the left's type.
class Expr : public Value {
 public:
  Expr(Builder& g, Value value) : Value(value), g_(&g) {}

  Builder& builder() const { return *g_; }
  Expr with(Value value) const { return {*g_, value}; }
  // The operand in this value's element type.
  Expr like(const Arg& other) const { return with(other.as(*g_, dtype())); }
  Expr apply(std::string op) const { return with(g_->op(std::move(op), {*this})); }
  Expr apply(std::string op, const Arg& other) const;

  Expr to(DType dtype) const { return with(cast(*g_, *this, dtype)); }
  // In the type that PyTorch computes in: float32 for the two 16-bit floating types.
  Expr widened() const;

  Expr reshape(const Shape& shape) const { return with(symport::reshape(*g_, *this, shape)); }
  Expr expand(const Shape& shape) const { return with(symport::expand(*g_, *this, shape)); }
  Expr unsqueeze(const Ints& axes) const { return with(symport::unsqueeze(*g_, *this, axes)); }
  Expr squeeze(const Ints& axes) const { return with(symport::squeeze(*g_, *this, axes)); }
  Expr permute(const Ints& axes) const { return with(transpose(*g_, *this, axes)); }
  Expr move_axis(int64_t from, int64_t to) const;
  // With the last two axes swapped.
  Expr transposed() const { return with(swap_axes(*g_, *this, -1, -2)); }
  // With `count` more axes of size 1 at the end, so that it broadcasts over them.
  Expr trailing(int64_t count) const;
  // Axes `first` to `last`, inclusive, as one.
  Expr merged(int64_t first, int64_t last) const;
  // One axis as several.
  Expr split(int64_t axis, const Shape& sizes) const;
  // The caller knows that the range lies within the axis.
  Expr narrow(int64_t axis, const Dim& start, const Dim& length) const;
  Expr select(int64_t axis, const Dim& index) const;
  Expr flip(int64_t axis) const;
  Expr gather(int64_t axis, Value indices) const;
  Expr take_along(int64_t axis, Value indices) const;

  Expr sum(const Ints& axes, bool keep_dims = false) const;
  Expr mean(const Ints& axes, bool keep_dims = false) const;
  Expr amax(const Ints& axes, bool keep_dims = false) const;
  Expr argmax(int64_t axis, bool keep_dims = false) const;

  Expr abs() const { return apply("Abs"); }
  Expr exp() const { return apply("Exp"); }
  Expr log() const { return apply("Log"); }
  Expr sqrt() const { return apply("Sqrt"); }
  Expr floor() const { return apply("Floor"); }
  Expr squared() const { return apply("Mul", *this); }
  Expr equals(const Arg& other) const { return apply("Equal", other); }
  Expr at_least(const Arg& bound) const { return apply("Max", bound); }
  Expr at_most(const Arg& bound) const { return apply("Min", bound); }
  Expr matmul(Value other) const { return apply("MatMul", other); }
  // For a bool. The type is that of the first operand that is a value.
  Expr where(const Arg& yes, const Arg& no) const;

 private:
  Builder* g_;
};

inline Expr operator+(const Expr& a, const Arg& b) { return a.apply("Add", b); }
inline Expr operator-(const Expr& a, const Arg& b) { return a.apply("Sub", b); }
inline Expr operator*(const Expr& a, const Arg& b) { return a.apply("Mul", b); }
inline Expr operator/(const Expr& a, const Arg& b) { return a.apply("Div", b); }
inline Expr operator-(double a, const Expr& b) { return b.like(a) - b; }
inline Expr operator/(double a, const Expr& b) { return b.like(a) / b; }
inline Expr operator-(const Expr& a) { return a.apply("Neg"); }
inline Expr operator<(const Expr& a, const Arg& b) { return a.apply("Less", b); }
inline Expr operator>(const Expr& a, const Arg& b) { return a.apply("Greater", b); }
inline Expr operator<=(const Expr& a, const Arg& b) { return a.apply("LessOrEqual", b); }
inline Expr operator>=(const Expr& a, const Arg& b) { return a.apply("GreaterOrEqual", b); }
inline Expr operator&(const Expr& a, const Arg& b) { return a.apply("And", b); }
inline Expr operator|(const Expr& a, const Arg& b) { return a.apply("Or", b); }
inline Expr operator~(const Expr& a) { return a.apply("Not"); }

// A tensor argument. An optional one that is None gives an absent value.
Expr argument(Builder& g, const Call& call, std::string_view name);
Expr number(Builder& g, const Arg& value, DType dtype);
Expr filled(Builder& g, const Shape& shape, double value, DType dtype);
// 0, 1, ..., count - 1.
Expr counting(Builder& g, const Dim& count, DType dtype = DType::Int64);
// The element of an int64 tensor of shape [1] that the caller knows is not negative.
Dim read_count(Builder& g, Value count);

// x times the transposed weight, plus the bias if there is one.
Expr linear(const Expr& x, Value weight, Value bias);

// first, first + 1, ..., end - 1.
Ints axes_between(int64_t first, int64_t end);
// The sizes of axes `first` to `end - 1`.
Shape sizes_between(Value x, int64_t first, int64_t end);
Shape joined(Shape front, const Shape& back);

}  // namespace symport::nn
