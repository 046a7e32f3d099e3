// Integer arithmetic that old opsets lack, or that ONNX Runtime does not do exactly.
#include <algorithm>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

constexpr int64_t kLargestUnrolledPower = 64;

// ONNX Runtime's vector code can order two int64 wrongly if they differ by 2^31 or more.
bool compares_int64_vectors(const Site& s) {
  const Value result = s.node.output();
  return result.dtype() == DType::Int64 && !result.as_dims() &&
         !(result.type().has_shape && product(result.shape()) == 1);
}

Values integer_extreme(const Site& s) {
  Expr best = s[0];
  for (size_t i = 1; s.has(i); ++i) {
    best = where(s.node.is("Max") ? s[i] > best : s[i] < best, s[i], best);
  }
  return {best};
}

Values clip(const Site& s) {
  Expr x = s[0];
  if (s.has(1)) x = maximum(x, s[1]);
  if (s.has(2)) x = minimum(x, s[2]);
  return {x};
}

Values sign(const Site& s) { return {s[0].like(s[0] > 0) - (s[0] < 0)}; }

// ONNX Runtime takes this through float64.
bool is_int64_fmod(const Site& s) { return s.flag("fmod") && s[0].dtype() == DType::Int64; }

Expr and_of_bits(const Expr& a, const Expr& b, int width) {
  Builder& g = a.builder();
  Ints powers;
  for (int bit = 0; bit < std::min(width, 63); ++bit) powers.push_back(int64_t{1} << bit);
  const Value weights = g.integers(powers);
  const auto bits = [&](const Expr& number) {
    const Expr x = number.trailing(1);
    return modulo((x - modulo(x, weights)) / weights, 2);
  };
  const Expr low = (bits(a) * bits(b) * weights).sum({-1});
  return width < 64 ? low : low + a.like(a < 0 && b < 0) * g.integer(INT64_MIN);
}

Values bitwise(const Site& s) {
  const DType dtype = s[0].dtype();
  const Expr a = s[0].to(DType::Int64);
  if (s.node.is("BitwiseNot")) return {(-1 - a).to(dtype)};
  const Expr b = a.like(s[1]);
  const Expr both = and_of_bits(a, b, 8 * static_cast<int>(size_of(dtype)));
  if (s.node.is("BitwiseAnd")) return {both.to(dtype)};
  return {(a - both + (s.node.is("BitwiseOr") ? b : b - both)).to(dtype)};
}

Expr power_by_squaring(const Site& s) {
  const Shape& shape = s.node.output().shape();
  const Expr base = s[0].to(DType::Int64);
  const Expr exponent = s[1].to(DType::Int64);
  const auto step = [&](Value, const Values& state) -> Builder::Iteration {
    const Expr result = base.with(state[0]);
    const Expr square = base.with(state[1]);
    const Expr rest = base.with(state[2]);
    const Expr unfinished = rest.like(rest > 1).sum(all_axes(rest.rank()));
    return {{where(modulo(rest, 2) > 0, result * square, result), square * square, rest / 2},
            unfinished > 0};
  };
  const Values initial{full(s.g, shape, 1, DType::Int64), base, abs(exponent)};
  const Expr power = base.with(s.g.loop({}, {}, initial, step)[0]);
  return where(exponent < 0 && abs(base) > 1, 0, power);
}

// ONNX Runtime computes integer powers in float64, and takes few pairs of types.
bool is_awkward_power(const Site& s) {
  return is_integer(s[0].dtype()) || s[0].dtype() != s[1].dtype();
}

Values power(const Site& s) {
  const DType dtype = s[0].dtype();
  if (is_floating(dtype) || is_floating(s[1].dtype())) {
    const DType common = is_floating(dtype) && size_of(s[1].dtype()) <= 4 && size_of(dtype) <= 4
                             ? DType::Float32
                             : DType::Float64;
    return {pow(s[0].to(common), s[1]).to(dtype)};
  }
  const std::optional<Ints> known = s[1].rank() == 0 ? constant_integers(s[1]) : std::nullopt;
  if (known && known->front() > 0 && known->front() <= kLargestUnrolledPower) {
    return {whole_power(s[0], known->front(), std::multiplies())};
  }
  return {power_by_squaring(s).to(dtype)};
}

}  // namespace

void add_integer_arithmetic(Compositions& all) {
  all["BitwiseAnd"] = all["BitwiseNot"] = all["BitwiseOr"] = all["BitwiseXor"] = {bitwise};
  all["Clip"] = {clip, compares_int64_vectors};
  all["Max"] = all["Min"] = {integer_extreme, compares_int64_vectors};
  all["Mod"] = {[](const Site& s) -> Values { return {s[0] - s[0] / s[1] * s[1]}; }, is_int64_fmod};
  all["Pow"] = {power, is_awkward_power};
  all["Relu"] = {[](const Site& s) -> Values { return {maximum(s[0], 0)}; }};
  all["Sign"] = {sign, compares_int64_vectors};
}

}  // namespace symport::legal
