#include "exporter/torch/traced_number.h"

#include <c10/util/generic_math.h>

#include <cmath>
#include <functional>

namespace symport {
namespace {

// There PyTorch takes the argument of a schema's plain `int` or `float` from Python.
bool parses_arguments(std::string_view file) {
  return file.ends_with("python_arg_parser.h") || file.ends_with("pybind_utils.cpp");
}

Value size_node(const aten::Writer& out, Value tensor, int64_t axis) {
  return out.call("aten::size", {{"self", tensor}, {"dim", out.integer(axis)}}, "int");
}

template <typename T>
T floor_quotient(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    TORCH_CHECK(b != 0, "integer division by zero");
    return c10::div_floor_integer(a, b);
  } else {
    return c10::div_floor_floating(a, b);
  }
}

}  // namespace

Number TracedNumber::make(Owner owner, Kind kind, Value value, int64_t axis, c10::Scalar hint) {
  Number number = c10::make_intrusive<TracedNumber>(std::move(owner), std::move(hint));
  number->kind_ = kind;
  number->value_ = value;
  number->axis_ = axis;
  return number;
}

Number TracedNumber::of(Owner owner, Value value, c10::Scalar hint) {
  return make(std::move(owner), Kind::Computed, value, 0, std::move(hint));
}

Number TracedNumber::size_of(Owner owner, Value tensor, int64_t axis, int64_t hint) {
  return make(std::move(owner), Kind::Size, tensor, axis, hint);
}

Number TracedNumber::count_of(Owner owner, Value tensor, int64_t hint) {
  return make(std::move(owner), Kind::Count, tensor, 0, hint);
}

Number TracedNumber::stride_of(Owner owner, Value tensor, int64_t axis, int64_t hint) {
  return make(std::move(owner), Kind::Stride, tensor, axis, hint);
}

Number TracedNumber::in(const c10::SymNode& node) {
  return Number::reclaim_copy(dynamic_cast<TracedNumber*>(node.get()));
}

Number TracedNumber::in(const c10::IValue& value) {
  if (value.isSymInt()) return in(value.toSymInt().toSymNode());
  if (value.isSymFloat()) return in(value.toSymFloat().toSymNodeImpl());
  return value.isSymBool() ? in(value.toSymBool().toSymNodeImpl()) : Number();
}

c10::IValue TracedNumber::as_ivalue() {
  if (is_bool()) return c10::SymBool(as_node());
  return is_int() ? c10::IValue(c10::SymInt(as_node())) : c10::IValue(c10::SymFloat(as_node()));
}

Value TracedNumber::import(const aten::Writer& out) const {
  switch (is_live() ? kind_ : Kind::Constant) {
    case Kind::Computed:
      return value_;
    case Kind::Size:
      return size_node(out, value_, axis_);
    case Kind::Count:
      return out.call("aten::numel", {{"self", value_}});
    case Kind::Stride: {
      Value stride = out.integer(1);
      for (int64_t axis = axis_ + 1; axis < value_.rank(); ++axis)
        stride = out.call("aten::mul", {{"self", stride}, {"other", size_node(out, value_, axis)}});
      stride = out.call("aten::mul", {{"self", stride}, {"other", out.integer(1)}});
      stride.producer()->attributes.set({kStride, true});
      return stride;
    }
    case Kind::Operation:
      return out.call(op_,
                      {{"self", operands_[0]->import(out)}, {"other", operands_[1]->import(out)}});
    default:
      return hint_.isBoolean()         ? out.boolean(hint_.toBool())
             : hint_.isFloatingPoint() ? out.real(hint_.toDouble())
                                       : out.integer(hint_.toLong());
  }
}

std::string TracedNumber::str() {
  return is_float() ? fmt::to_string(hint_.toDouble()) : fmt::to_string(hint_.toLong());
}

c10::SymNode TracedNumber::constant(c10::Scalar value) const {
  return c10::make_intrusive<TracedNumber>(Owner(), std::move(value));
}

template <typename Compute>
c10::SymNode TracedNumber::combine(const char* op, const c10::SymNode& other,
                                   const Compute& compute) {
  const Number right = in(other);
  TORCH_CHECK(right, "a traced number meets a symbolic number of another kind");
  const c10::Scalar hint = is_float() || right->is_float()
                               ? c10::Scalar(compute(hint_.toDouble(), right->hint_.toDouble()))
                               : c10::Scalar(compute(hint_.toLong(), right->hint_.toLong()));
  const Number result = make(is_live() ? owner_ : right->owner_, Kind::Operation, {}, 0, hint);
  result->op_ = op;
  result->operands_ = {Number::reclaim_copy(this), right};
  return result;
}

c10::SymNode TracedNumber::add(const c10::SymNode& other) {
  return combine("aten::add", other, std::plus());
}

c10::SymNode TracedNumber::sub(const c10::SymNode& other) {
  return combine("aten::sub", other, std::minus());
}

c10::SymNode TracedNumber::mul(const c10::SymNode& other) {
  return combine("aten::mul", other, std::multiplies());
}

c10::SymNode TracedNumber::truediv(const c10::SymNode& other) {
  return combine("aten::div", other, std::divides<double>());
}

c10::SymNode TracedNumber::floordiv(const c10::SymNode& other) {
  return combine("aten::floor_divide", other, [](auto a, auto b) { return floor_quotient(a, b); });
}

c10::SymNode TracedNumber::mod(const c10::SymNode& other) {
  return combine("aten::remainder", other,
                 [](auto a, auto b) { return a - b * floor_quotient(a, b); });
}

c10::SymNode TracedNumber::pow(const c10::SymNode& other) {
  return combine("aten::pow", other, [](double a, double b) { return std::pow(a, b); });
}

c10::SymNode TracedNumber::sym_min(const c10::SymNode& other) {
  return combine("prim::min", other, [](auto a, auto b) { return std::min(a, b); });
}

c10::SymNode TracedNumber::sym_max(const c10::SymNode& other) {
  return combine("prim::max", other, [](auto a, auto b) { return std::max(a, b); });
}

c10::SymNode TracedNumber::eq(const c10::SymNode& other) {
  return combine("aten::eq", other, std::equal_to());
}

c10::SymNode TracedNumber::ne(const c10::SymNode& other) {
  return combine("aten::ne", other, std::not_equal_to());
}

c10::SymNode TracedNumber::lt(const c10::SymNode& other) {
  return combine("aten::lt", other, std::less());
}

c10::SymNode TracedNumber::le(const c10::SymNode& other) {
  return combine("aten::le", other, std::less_equal());
}

c10::SymNode TracedNumber::gt(const c10::SymNode& other) {
  return combine("aten::gt", other, std::greater());
}

c10::SymNode TracedNumber::ge(const c10::SymNode& other) {
  return combine("aten::ge", other, std::greater_equal());
}

c10::SymNode TracedNumber::sym_and(const c10::SymNode& other) {
  return combine("aten::__and__", other, [](auto a, auto b) { return a != 0 && b != 0; });
}

c10::SymNode TracedNumber::sym_or(const c10::SymNode& other) {
  return combine("aten::__or__", other, [](auto a, auto b) { return a != 0 || b != 0; });
}

bool TracedNumber::bool_() {
  const auto owner = owner_.lock();
  return owner ? owner->note_test(*this) : hint_.toBool();
}

c10::Scalar TracedNumber::plain(std::string_view asking_file) {
  const auto owner = owner_.lock();
  if (owner && parses_arguments(asking_file)) return owner->stand_in_for(*this);
  if (owner) owner->note_fixed(*this);
  return hint_;
}

}  // namespace symport
