// Complex tensors from and to real ones, and the elementwise functions that mix their parts.
#include <cmath>

#include "symbolics/aten/complex/families.h"
#include "symbolics/aten/complex/parts.h"
#include "symbolics/aten/math/elementary.h"

namespace symport::complex_ops {
namespace {

// Greater whole exponents go through the logarithm.
constexpr double kLargestMultipliedOut = 64;

Parts times(const Parts& a, const Parts& b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

// Dividing by this first keeps the squares of the parts from overflowing or vanishing.
Expr scale_of(const Parts& z) {
  const Expr larger = maximum(abs(z.real), abs(z.imaginary));
  return where(larger == 0 || is_infinite(larger), 1, larger);
}

Expr magnitude(const Parts& z) {
  const Expr scale = scale_of(z);
  const Expr x = z.real / scale;
  const Expr y = z.imaginary / scale;
  return sqrt(x * x + y * y) * scale;
}

Expr angle(const Parts& z) { return math::atan2(z.imaginary, z.real); }

Parts quotient(const Parts& a, const Parts& b) {
  const Expr scale = scale_of(b);
  const Parts unit{b.real / scale, -b.imaginary / scale};
  const Expr divisor = (unit.real * unit.real + unit.imaginary * unit.imaginary) * scale;
  const Parts scaled = times(a, unit);
  return {scaled.real / divisor, scaled.imaginary / divisor};
}

Parts one_like(const Parts& z) { return {z.real.like(1), z.real.like(0)}; }
Parts from_polar(Expr radius, Expr turn) { return {radius * cos(turn), radius * sin(turn)}; }

Parts reciprocal(const Parts& z) { return quotient(one_like(z), z); }
Parts square(const Parts& z) { return times(z, z); }
Parts exponential(const Parts& z) { return from_polar(exp(z.real), z.imaginary); }
Parts logarithm(const Parts& z) { return {log(magnitude(z)), angle(z)}; }
Parts square_root(const Parts& z) { return from_polar(sqrt(magnitude(z)), angle(z) * 0.5); }
Parts reciprocal_root(const Parts& z) { return reciprocal(square_root(z)); }

Parts sine(const Parts& z) {
  return {sin(z.real) * z.imaginary.apply("Cosh"), cos(z.real) * z.imaginary.apply("Sinh")};
}

Parts cosine(const Parts& z) {
  return {cos(z.real) * z.imaginary.apply("Cosh"), -(sin(z.real) * z.imaginary.apply("Sinh"))};
}

Parts direction(const Parts& z) {
  const Expr length = magnitude(z);
  const Expr divisor = where(length == 0, 1, length);
  return {z.real / divisor, z.imaginary / divisor};
}

Expr has_nan(const Parts& z) { return is_nan(z.real) || is_nan(z.imaginary); }
Expr has_infinity(const Parts& z) { return is_infinite(z.real) || is_infinite(z.imaginary); }
Expr is_finite(const Parts& z) { return !(has_nan(z) || has_infinity(z)); }
Expr is_real(const Parts& z) { return z.imaginary == 0; }

Parts first_argument(Builder& g, const Call& call) {
  return Parts::of(g, call.at(0), promoted_part_type(call, {call.at(0)}));
}

std::pair<Parts, Parts> two_arguments(Builder& g, const Call& call) {
  const DType dtype = promoted_part_type(call, {call.at(0), call.at(1)});
  return {Parts::of(g, call.at(0), dtype), Parts::of(g, call.at(1), dtype)};
}

template <typename Result>
Extension unary(Result (*formula)(const Parts&)) {
  return [formula](Builder& g, const Call& call, const Symbolic&) -> Operand {
    return formula(first_argument(g, call));
  };
}

Operand divide(Builder& g, const Call& call, const Symbolic& /*real*/) {
  const auto [a, b] = two_arguments(g, call);
  if (call.at(1).is(Kind::Complex)) return quotient(a, b);
  return Parts{a.real / b.real, a.imaginary / b.real};
}

Parts integer_power(const Parts& z, int64_t exponent) {
  if (exponent == 0) return {z.real.filled(1), z.real.like(0)};
  const Parts power = whole_power(z, std::abs(exponent), times);
  return exponent < 0 ? reciprocal(power) : power;
}

Operand power(Builder& g, const Call& call, const Symbolic& /*real*/) {
  const auto [base, exponent] = two_arguments(g, call);
  const std::optional<double> known = call.at(1).is_number() ? call.at(1).constant() : std::nullopt;
  if (known && *known == std::trunc(*known) && std::abs(*known) <= kLargestMultipliedOut) {
    return integer_power(base, static_cast<int64_t>(*known));
  }
  const Expr radius = magnitude(base);
  const Expr turn = angle(base);
  const Expr length = pow(radius, exponent.real);
  if (!call.at(1).is(Kind::Complex)) return from_polar(length, turn * exponent.real);
  const Expr log_radius = log(where(radius == 0, 1, radius));
  return from_polar(length * exp(-(turn * exponent.imaginary)),
                    turn * exponent.real + log_radius * exponent.imaginary);
}

Extension equality(bool equal) {
  return [equal](Builder& g, const Call& call, const Symbolic&) -> Operand {
    const auto [a, b] = two_arguments(g, call);
    const Expr same = a.real == b.real && a.imaginary == b.imaginary;
    return equal ? same : !same;
  };
}

// A norm of the elements depends only on their magnitudes.
Operand on_magnitudes(Builder& g, const Call& call, const Symbolic& real) {
  Call plain = call.with("self", magnitude(first_argument(g, call)));
  if (call.has("dtype")) {
    plain = plain.with("dtype", Dim(scalar_type_of(part_type(*call.dtype("dtype")))));
  }
  return real(g, plain);
}

Operand view_as_complex(Builder& /*g*/, const Call& call) {
  return Operand::complex(call.tensor("self"));
}

Operand view_as_real(Builder& /*g*/, const Call& call) { return call.at(0).value(); }

Operand from_parts(Builder& g, const Call& call) {
  return Parts{{g, call.tensor("real")}, {g, call.tensor("imag")}};
}

Operand polar(Builder& g, const Call& call) {
  return from_polar({g, call.tensor("abs")}, {g, call.tensor("angle")});
}

Operand real_part(Builder& g, const Call& call) {
  return call.at(0).is(Kind::Complex) ? first_argument(g, call).real : call.at(0);
}

Operand imaginary_part(Builder& g, const Call& call) { return first_argument(g, call).imaginary; }

Operand conjugate(Builder& g, const Call& call) {
  if (!call.at(0).is(Kind::Complex)) return call.at(0);
  const Parts z = first_argument(g, call);
  return Parts{z.real, -z.imaginary};
}

}  // namespace

void register_formulas(Registry& registry) {
  add_all(registry, {"view_as_complex", "view_as_complex_copy"}, view_as_complex);
  add_all(registry, {"view_as_real", "view_as_real_copy"}, view_as_real);
  add_all(registry, {"complex"}, from_parts);
  add_all(registry, {"polar"}, polar);
  add_all(registry, {"real"}, real_part);
  add_all(registry, {"imag"}, imaginary_part);
  add_all(registry, {"conj", "_conj", "_conj_copy", "conj_physical", "_conj_physical"}, conjugate);

  extend(registry, {"abs", "absolute"}, unary(magnitude));
  extend(registry, {"angle"}, unary(angle));
  extend(registry, {"sgn"}, unary(direction));
  extend(registry, {"reciprocal"}, unary(reciprocal));
  extend(registry, {"square"}, unary(square));
  extend(registry, {"sqrt"}, unary(square_root));
  extend(registry, {"rsqrt"}, unary(reciprocal_root));
  extend(registry, {"exp"}, unary(exponential));
  extend(registry, {"log"}, unary(logarithm));
  extend(registry, {"sin"}, unary(sine));
  extend(registry, {"cos"}, unary(cosine));
  extend(registry, {"isnan"}, unary(has_nan));
  extend(registry, {"isinf"}, unary(has_infinity));
  extend(registry, {"isfinite"}, unary(is_finite));
  extend(registry, {"isreal"}, unary(is_real));
  extend(registry, {"div", "divide", "true_divide"}, divide);
  extend(registry, {"pow"}, power);
  extend(registry, {"eq"}, equality(true));
  extend(registry, {"ne", "not_equal"}, equality(false));
  extend(registry, {"norm", "frobenius_norm", "linalg_vector_norm"}, on_magnitudes);
}

}  // namespace symport::complex_ops
