#include "symbolics/aten/math/elementary.h"

#include <cmath>
#include <numbers>

namespace symport::math {
namespace {

using std::numbers::pi;

bool is_power_of_two(std::optional<double> number) {
  int exponent = 0;
  return number && std::frexp(*number, &exponent) == 0.5;
}

// Whether C's remainder of a division by b is on the other side of zero than Python's.
Expr has_wrong_sign(Expr rest, Expr b) {
  if (b.literal() > 0) return rest < 0;
  return where(b < 0, -rest, rest) < 0;
}

// Exact at the powers of the base, where callers go on to take the floor or the ceiling.
Expr logarithm(Expr x, double base) {
  const Expr estimate = log(x) / std::log(base);
  const Expr whole = round(estimate);
  return where(pow(base, whole) == x, whole, estimate);
}

}  // namespace

Expr sign(Expr x) {
  if (is_floating(x.dtype())) return where(is_nan(x), 0, x.apply("Sign"));
  return x.dtype() == DType::Bool ? x : x.apply("Sign");
}

Expr truncated_divide(Expr a, Expr b) { return is_floating(a.dtype()) ? trunc(a / b) : a / b; }

Expr floor_divide(Expr a, Expr b) {
  if (!is_floating(a.dtype())) {
    // In a narrow type the difference could overflow.
    const Expr wide_a = a.to(DType::Int64);
    const Expr wide_b = b.to(DType::Int64);
    return ((wide_a - remainder(wide_a, wide_b)) / wide_b).to(a.dtype());
  }
  if (is_power_of_two(b.literal())) return floor(a / b);
  // The rounded quotient may be a whole number that the true one falls short of, as in 1 // 0.1.
  const Expr rest = fmod(a, b);
  const Expr quotient = round((a - rest) / b) - has_wrong_sign(rest, b).to(a.dtype());
  return b.literal() > 0 ? quotient : where(b == 0, a / b, quotient);
}

Expr fmod(Expr a, Expr b) { return apply("Mod", a, b, {{"fmod", 1}}); }

Expr remainder(Expr a, Expr b) {
  if (!is_floating(a.dtype())) return modulo(a, b);
  const Expr rest = fmod(a, b);
  return where(has_wrong_sign(rest, b), rest + b, rest);
}

Expr power(Expr base, Expr exponent) {
  if (is_floating(base.dtype())) return pow(base, exponent);
  if (base.dtype() == DType::Bool) return base || !exponent;
  return pow(base.widened(), exponent.widened()).to(base.dtype());
}

Expr sign_bit(Expr x) { return is_floating(x.dtype()) ? x + 1 / x < 0 : x.widened() < 0; }

Expr trunc(Expr x) { return where(x >= 0, floor(x), ceil(x)); }

Expr copy_sign(Expr magnitude, Expr source) {
  return abs(magnitude) * where(sign_bit(source), -1, magnitude.like(1));
}

Expr round_decimals(Expr x, int64_t decimals) {
  if (decimals == 0) return round(x);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale;
}

Expr log2(Expr x) { return logarithm(x, 2); }
Expr log10(Expr x) { return logarithm(x, 10); }

Expr softplus(Expr x) { return x.dtype() == DType::Float64 ? log1p_exp(x) : x.apply("Softplus"); }

Expr log_add_exp(Expr a, Expr b) {
  // Equal infinities have no difference.
  return maximum(a, b) + log1p(exp(where(a == b, 0, -abs(a - b))));
}

// In two steps, since the power alone may overflow where the result does not.
Expr ldexp(Expr x, Expr exponent) {
  const Expr half = floor(clamp(exponent, -4096, 4096) * 0.5);
  return x * pow(2, half) * pow(2, exponent - half);
}

Expr atan2(Expr y, Expr x) {
  const Expr rise = abs(y);
  const Expr run = abs(x);
  const Expr slope = where(rise == run, minimum(ceil(rise), 1), rise / run);
  const Expr acute = slope.apply("Atan");
  return copy_sign(where(sign_bit(x), pi - acute, acute), y);
}

// From the nearer end, so that the weights 0 and 1 give the ends exactly.
Expr lerp(Expr start, Expr end, Expr weight) {
  const Expr span = end - start;
  const auto from_start = [&] { return start + weight * span; };
  const auto from_end = [&] { return end - span * (1 - weight); };
  if (const std::optional<double> known = weight.literal()) {
    return std::abs(*known) < 0.5 ? from_start() : from_end();
  }
  return where(abs(weight) < 0.5, from_start(), from_end());
}

Expr sinc(Expr x) { return where(x == 0, 1, sin(x * pi) / (x * pi)); }

// Each half is measured from its own end, as in PyTorch, so that both ends are exact.
Expr evenly_spaced(Expr start, Expr end, const Dim& count) {
  const Expr last = start.like(max(count - 1, 1));
  const Expr step = (end - start) / last;
  const Expr places = counting(start.builder(), count);
  const Expr rising = start.like(places);
  return where(places < max(floor_div(count, 2), 1), rising * step + start,
               end - (last - rising) * step);
}

Expr polynomial(Expr x, std::span<const double> coefficients) {
  Expr sum = x.like(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

}  // namespace symport::math
