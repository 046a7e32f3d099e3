// Elementwise arithmetic on two or three tensors.
#include <cmath>
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"

namespace symport::math {
namespace {

// Whether a scalar might overflow float16, or lose digits below its normal range.
bool may_leave_float16(const Operand& x) {
  if (!x.is_number() && (x.value().rank() > 0 || x.value().dtype() == DType::Float16)) return false;
  const double size = std::abs(x.constant().value_or(kInfinity));
  return size != 0 && (size < 0x1p-14 || size > limits_of(DType::Float16).greatest);
}

// PyTorch multiplies and divides a float16 tensor by a scalar without rounding the scalar first.
Operand scale(Builder& g, const Call& call, DType dtype, BinaryFormula formula) {
  const bool widen = dtype == DType::Float16 && may_leave_float16(call.at(1));
  const DType working = widen ? DType::Float32 : dtype;
  const Expr a = as_expr(g, call.at(0), dtype).to(working);
  return formula(a, as_expr(g, call.at(1), working)).to(dtype);
}

Operand add(Builder& g, const Call& call) {
  const DType dtype = common_type(call, 2);
  const Expr a = as_expr(g, call.at(0), dtype);
  return a + scaled(as_expr(g, call.at(1), dtype), call, "alpha");
}

Symbolic subtraction(size_t minuend, size_t subtrahend) {
  return [=](Builder& g, const Call& call) -> Operand {
    const DType dtype = common_type(call, 2);
    const Expr a = as_expr(g, call.at(minuend), dtype);
    return a - scaled(as_expr(g, call.at(subtrahend), dtype), call, "alpha");
  };
}

Operand mul(Builder& g, const Call& call) {
  return scale(g, call, common_type(call, 2), [](Expr a, Expr b) { return a * b; });
}

Operand floor_quotient(Builder& g, const Call& call) {
  return scale(g, call, common_type(call, 2), [](Expr a, Expr b) {
    return is_floating(a.dtype()) ? floor_divide(a.widened(), b.widened()).to(a.dtype())
                                  : floor_divide(a, b);
  });
}

Operand div(Builder& g, const Call& call) {
  const DType dtype = common_type(call, 2);
  if (!call.has("rounding_mode")) {
    return scale(g, call, floating_type(call, dtype), [](Expr a, Expr b) { return a / b; });
  }
  if (call.text("rounding_mode") == "floor") return floor_quotient(g, call);
  return scale(g, call, dtype, truncated_divide);
}

Operand float_power(Builder& g, const Call& call) {
  return pow(as_expr(g, call.at(0), DType::Float64), as_expr(g, call.at(1), DType::Float64));
}

// addcmul and addcdiv.
Symbolic fused(BinaryFormula formula) {
  return [formula](Builder& g, const Call& call) -> Operand {
    const DType dtype = common_type(call, 3);
    const auto argument = [&](size_t i) { return as_expr(g, call.at(i), dtype).widened(); };
    return (argument(0) + formula(scaled(argument(1), call, "value"), argument(2))).to(dtype);
  };
}

Operand interpolate(Builder& g, const Call& call) {
  const DType dtype = common_type(call, 2);
  const auto argument = [&](size_t i) { return as_expr(g, call.at(i), widened(dtype)); };
  return lerp(argument(0), argument(1), argument(2)).to(dtype);
}

// Scaled by the longer side, so that no square overflows.
Expr hypot(Expr a, Expr b) {
  const Expr longer = maximum(abs(a), abs(b));
  const Expr ratio = minimum(abs(a), abs(b)) / longer;
  const Expr length = where(longer == 0, 0, longer * sqrt(1 + ratio * ratio));
  return where(is_infinite(a) || is_infinite(b), kInfinity, length);
}

Expr log_add_exp2(Expr a, Expr b) {
  const Expr gap = where(a == b, 0, -abs(a - b));
  return maximum(a, b) + log1p(pow(2, gap)) * std::numbers::log2e;
}

// x * logarithm, where a zero x outweighs an infinite logarithm.
Expr times_logarithm(Expr x, Expr y, Expr logarithm) {
  return where(x == 0 && !is_nan(y), 0, x * logarithm);
}

Expr xlogy(Expr x, Expr y) { return times_logarithm(x, y, log(y)); }
Expr xlog1py(Expr x, Expr y) { return times_logarithm(x, y, log1p(y)); }

Expr heaviside(Expr x, Expr at_zero) {
  const Expr wide = x.widened();
  return where(wide == 0, at_zero, (wide > 0).to(x.dtype()));
}

}  // namespace

void register_arithmetic(Registry& registry) {
  add_all(registry, {"add"}, add);
  add_all(registry, {"sub", "subtract"}, subtraction(0, 1));
  add_all(registry, {"rsub"}, subtraction(1, 0));
  add_all(registry, {"mul", "multiply"}, mul);
  add_all(registry, {"div", "divide", "true_divide"}, div);
  add_all(registry, {"floor_divide"}, floor_quotient);
  add_all(registry, {"remainder"}, in_common_type(remainder));
  add_all(registry, {"fmod"}, in_common_type(fmod));
  add_all(registry, {"pow"}, in_common_type(power));
  add_all(registry, {"float_power"}, float_power);
  add_all(registry, {"addcmul"}, fused([](Expr a, Expr b) { return a * b; }));
  add_all(registry, {"addcdiv"}, fused([](Expr a, Expr b) { return a / b; }));
  add_all(registry, {"lerp"}, interpolate);
  add_all(registry, {"atan2", "arctan2"}, in_floats(atan2));
  add_all(registry, {"copysign"}, in_floats(copy_sign));
  add_all(registry, {"hypot"}, in_floats(hypot));
  add_all(registry, {"logaddexp"}, in_floats(log_add_exp));
  add_all(registry, {"logaddexp2"}, in_floats(log_add_exp2));
  add_all(registry, {"xlogy", "special_xlogy"}, in_floats(xlogy));
  add_all(registry, {"special_xlog1py"}, in_floats(xlog1py));
  add_all(registry, {"heaviside"}, in_common_type(heaviside));
  add_all(registry, {"ldexp"}, in_floats(ldexp));
}

}  // namespace symport::math
