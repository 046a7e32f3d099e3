// Operators on the representation of floats, found by arithmetic since ONNX cannot read bits.
#include <cmath>
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"
#include "symbolics/aten/math/scans.h"

namespace symport::math {
namespace {

struct Format {
  int digits;
  int least_exponent;  // that of the least normal number, as frexp counts
};

Format format_of(DType dtype) {
  if (dtype == DType::Float16) return {11, -13};
  if (dtype == DType::BFloat16) return {8, -125};
  return dtype == DType::Float32 ? Format{24, -125} : Format{53, -1021};
}

struct Parts {
  Expr mantissa;
  Expr exponent;
};

// Of a float64. Zero, the infinities and NaN are their own mantissa.
Parts parts_of(Expr x) {
  const Expr size = where(x != 0 && abs(x) < kInfinity, abs(x), 0.5);
  // The logarithm may be rounded across a whole number.
  const Expr guess = floor(log(size) * std::numbers::log2e) + 1;
  const Expr rest = ldexp(size, -guess);
  const Expr exponent = guess + (rest >= 1).to(x.dtype()) - (rest < 0.5).to(x.dtype());
  return {ldexp(x, -exponent), exponent};
}

Operand frexp(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  const auto [mantissa, exponent] = parts_of(x.to(DType::Float64));
  return Values{mantissa.to(x.dtype()), exponent.to(DType::Int32)};
}

Expr next_after(Expr from, Expr towards) {
  const auto [digits, least_exponent] = format_of(from.dtype());
  const Expr x = from.to(DType::Float64);
  const Expr y = towards.to(DType::Float64);
  const Expr direction = where(y > x, 1, x.like(-1));
  const auto [mantissa, exponent] = parts_of(x);
  // Just below a power of two, the numbers are twice as dense.
  const Expr own = exponent - (mantissa * direction == -0.5).to(x.dtype());
  const Expr gap = pow(2, where(x == 0, least_exponent, maximum(own, least_exponent)) - digits);
  const Expr next =
      where(is_infinite(x), -direction * limits_of(from.dtype()).greatest, x + direction * gap);
  return where(x < y || x > y, next, where(is_nan(x), x, y)).to(from.dtype());
}

// The bits of a float64, as int64. Every NaN gives those of the usual quiet one.
Expr bits_of(Expr x) {
  const auto [digits, least_exponent] = format_of(DType::Float64);
  const Expr size = where(abs(x) < kInfinity, abs(x), where(is_nan(x), 1.5, x.like(1)));
  const Expr exponent =
      where(size == 0, least_exponent, maximum(parts_of(size).exponent, least_exponent));
  const Expr beyond = (!(abs(x) < kInfinity)).to(x.dtype()) * 1024;
  // The leading digit of the mantissa carries into the exponent's field.
  const Expr field = (exponent + beyond - least_exponent).to(DType::Int64) * 0x1p52;
  return field + ldexp(size, digits - exponent).to(DType::Int64) +
         sign_bit(x).to(DType::Int64) * x.with(x.builder().integer(INT64_MIN));
}

// The exclusive or of the elements, each widened to 64 bits.
Operand hash_tensor(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  const Reduction over = Reduction::of(call, x);
  Expr bits = is_floating(x.dtype()) ? bits_of(x.to(DType::Float64)) : x.to(DType::Int64);
  for (const int64_t axis : over.axes) {
    bits = scan(bits, axis, [](Expr a, Expr b) { return apply("BitwiseXor", a, b); })
               .select(axis, -1)
               .unsqueeze({axis});
  }
  return bits.squeeze(over.keep_dims ? Ints{} : over.axes).to(DType::UInt64);
}

}  // namespace

void register_float_formats(Registry& registry) {
  add_all(registry, {"frexp"}, frexp);
  add_all(registry, {"hash_tensor"}, hash_tensor);
  add_all(registry, {"nextafter"}, in_common_type(next_after));
}

}  // namespace symport::math
