// Infix notation for ONNX values, so that a formula reads as it does on paper.
#pragma once

#include <concepts>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/layout.h"

namespace symport {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// One side of an operation: a value, a number or a size.
class Side {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Side(Value value) : content_(value) {}
  Side(double number) : content_(number) {}
  Side(Dim size) : content_(std::move(size)) {}
  // NOLINTEND(google-explicit-constructor)

  const Value* value() const { return std::get_if<Value>(&content_); }
  Value as(Builder& g, DType dtype) const;

 private:
  std::variant<Value, double, Dim> content_;
};

// A value that knows its builder. Nothing here promotes types: an operation takes the element type
// of its first operand that is a value, and casts the others. Negative axes count from the end.
class Expr : public Value {
 public:
  Expr(Builder& g, Value value) : Value(value), g_(&g) {}

  // A comparison builds a node, so it has no answer here and now.
  explicit operator bool() const = delete;
  // False for an optional input that is left out.
  bool is_present() const { return Value::operator bool(); }
  // The number that this is, if it is a constant of one element. Weights do not count.
  std::optional<double> literal() const;

  Builder& builder() const { return *g_; }
  // Another value of the same builder.
  Expr with(Value other) const { return {*g_, other}; }
  // These three have this value's element type.
  Expr like(const Side& other) const { return with(other.as(*g_, dtype())); }
  Expr vector_like(const Reals& numbers) const;
  Expr filled(double number) const { return with(full(*g_, shape(), number, dtype())); }
  // 0, 1, 2, ... along one axis, as int64 that broadcasts against this.
  Expr positions(int64_t axis) const;

  Expr apply(std::string op, Attributes attributes = {}) const;
  Expr to(DType dtype) const { return with(cast(*g_, *this, dtype)); }
  Expr widened() const;
  Expr squared() const;

  // Members, and exact for every operand, so that Value's own == is never chosen.
  template <std::convertible_to<Side> Other>
  Expr operator==(const Other& other) const {
    return equals(other);
  }
  template <std::convertible_to<Side> Other>
  Expr operator!=(const Other& other) const {
    return equals(other).apply("Not");
  }

  Expr with_shape(const Shape& shape) const { return with(g_->with_shape(*this, shape)); }
  Expr reshape(const Shape& shape) const { return with(symport::reshape(*g_, *this, shape)); }
  Expr flatten() const { return with(symport::flatten(*g_, *this)); }
  // The axes `first` to `last`, inclusive, as one.
  Expr merged(int64_t first, int64_t last) const;
  // One axis as several.
  Expr split(int64_t axis, const Shape& sizes) const;
  Expr expand(const Shape& shape) const { return with(symport::expand(*g_, *this, shape)); }
  Expr unsqueeze(const Ints& axes) const { return with(symport::unsqueeze(*g_, *this, axes)); }
  Expr squeeze(const Ints& axes) const { return with(symport::squeeze(*g_, *this, axes)); }
  // With `count` more axes of size 1 at the end, so that it broadcasts over them.
  Expr trailing(int64_t count) const { return unsqueeze(axes_between(rank(), rank() + count)); }
  // A vector, as a tensor of this rank that extends along one axis.
  Expr along(int64_t axis, int64_t rank) const { return unsqueeze(axes_except(axis, rank)); }

  Expr permute(const Ints& axes) const { return with(transpose(*g_, *this, axes)); }
  Expr swap_axes(int64_t a, int64_t b) const { return with(symport::swap_axes(*g_, *this, a, b)); }
  Expr move_axis(int64_t from, int64_t to) const;
  Expr transposed() const { return swap_axes(-1, -2); }
  Expr flip(int64_t axis) const { return with(symport::flip(*g_, *this, {axis})); }

  // Clamped as in Python.
  Expr slice(int64_t axis, const Dim& start, const Dim& end = kToEnd) const;
  // The caller knows that the range lies within the axis.
  Expr narrow(int64_t axis, const Dim& start, const Dim& length) const;
  Expr select(int64_t axis, const Dim& index) const;
  Expr padded(int64_t axis, const Dim& before, const Dim& after, Value fill = {}) const;
  Expr padded_last(const Shape& before, const Shape& after, Value fill = {},
                   const std::string& mode = "constant") const;
  Expr with_length(int64_t axis, const Dim& length) const;
  // Gather and GatherElements.
  Expr gather(int64_t axis, Value indices) const;
  Expr take_along(int64_t axis, Value indices) const;

  // ONNX's own reductions, whatever they make of NaN and of empty axes.
  Expr reduce(const std::string& op, const Ints& axes, bool keep_dims = false) const;
  Expr sum(const Ints& axes, bool keep_dims = false) const;
  Expr mean(const Ints& axes, bool keep_dims = false) const;
  Expr amax(const Ints& axes, bool keep_dims = false) const;
  Expr argmax(int64_t axis, bool keep_dims = false) const;
  Expr running_sum(int64_t axis) const;

 private:
  Expr equals(const Side& other) const;

  Builder* g_;
};

using Exprs = std::vector<Expr>;

// The type that PyTorch computes in: float32 for a 16-bit float, and int32 for bool or a narrower
// integer.
DType widened(DType dtype);

Expr number(Builder& g, const Side& value, DType dtype);
Expr filled(Builder& g, const Shape& shape, double value, DType dtype);
// 0, 1, ..., count - 1, for a count that is not negative.
Expr counting(Builder& g, const Dim& count, DType dtype = DType::Int64);
// The element of an int64 tensor of shape [1] that the caller knows is not negative.
Dim read_count(Expr count);

Expr apply(std::string op, Expr a, const Side& b, Attributes attributes = {});

// As in PyTorch, the sum of two bools is their Or, and the product their And.
Expr operator+(Expr a, const Side& b);
Expr operator*(Expr a, const Side& b);
inline Expr operator-(Expr a, const Side& b) { return apply("Sub", a, b); }
inline Expr operator/(Expr a, const Side& b) { return apply("Div", a, b); }
inline Expr operator+(double a, Expr b) { return b.like(a) + b; }
inline Expr operator*(double a, Expr b) { return b.like(a) * b; }
inline Expr operator-(double a, Expr b) { return b.like(a) - b; }
inline Expr operator/(double a, Expr b) { return b.like(a) / b; }
Expr operator-(Expr x);

inline Expr operator<(Expr a, const Side& b) { return apply("Less", a, b); }
inline Expr operator>(Expr a, const Side& b) { return apply("Greater", a, b); }
inline Expr operator<=(Expr a, const Side& b) { return apply("LessOrEqual", a, b); }
inline Expr operator>=(Expr a, const Side& b) { return apply("GreaterOrEqual", a, b); }

inline Expr operator!(Expr x) { return x.apply("Not"); }
inline Expr operator&&(Expr a, Expr b) { return apply("And", a, b); }
inline Expr operator||(Expr a, Expr b) { return apply("Or", a, b); }

Expr where(Expr condition, const Side& yes, const Side& no);
// These two propagate NaN.
Expr maximum(Expr a, const Side& b);
Expr minimum(Expr a, const Side& b);
// Between two scalars.
Expr clamp(Expr x, const Side& low, const Side& high);
// x * factor, with no node if the factor is 1.
inline Expr scaled(Expr x, double factor) { return factor == 1 ? x : x * factor; }
Expr matmul(Expr a, Expr b);
Expr join(const Exprs& parts, int64_t axis);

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
inline Expr pow(Expr a, const Side& b) { return apply("Pow", a, b); }
inline Expr pow(double a, Expr b) { return pow(b.like(a), b); }
// With the sign of b, for integers.
inline Expr modulo(Expr a, const Side& b) { return apply("Mod", a, b); }
// These two are false throughout for integers.
Expr is_nan(Expr x);
Expr is_infinite(Expr x);

}  // namespace symport
