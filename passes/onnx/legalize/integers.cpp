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

Values extreme(const Site& s) {
  Formula best = s[0];
  for (size_t i = 1; s.has(i); ++i) {
    best = s[i](s.node.is("Max") ? "Greater" : "Less", best).choose(s[i], best);
  }
  return {best};
}

Values clip(const Site& s) {
  Formula x = s[0];
  if (s.has(1)) x = x("Max", s[1]);
  if (s.has(2)) x = x("Min", s[2]);
  return {x};
}

Values sign(const Site& s) { return {s[0].like(s[0] > 0) - (s[0] < 0)}; }

// ONNX Runtime takes this through float64.
bool is_int64_fmod(const Site& s) { return s.flag("fmod") && s[0].dtype() == DType::Int64; }

Formula and_of_bits(const Formula& a, const Formula& b, int width) {
  Builder& g = a.builder();
  Ints powers;
  for (int bit = 0; bit < std::min(width, 63); ++bit) powers.push_back(int64_t{1} << bit);
  const Value weights = g.integers(powers);
  const auto bits = [&](const Formula& number) {
    const Formula x = number.unsqueezed({number.rank()});
    return ((x - x("Mod", weights)) / weights)("Mod", 2);
  };
  const Formula low = (bits(a) * bits(b) * weights).reduced("ReduceSum", {-1}, false);
  return width < 64 ? low : low + a.like((a < 0)("And", b < 0)) * g.integer(INT64_MIN);
}

Values bitwise(const Site& s) {
  const DType dtype = s[0].dtype();
  const Formula a = s[0].to(DType::Int64);
  if (s.node.is("BitwiseNot")) return {(a.like(-1) - a).to(dtype)};
  const Formula b = a.like(s[1]);
  const Formula both = and_of_bits(a, b, 8 * static_cast<int>(size_of(dtype)));
  if (s.node.is("BitwiseAnd")) return {both.to(dtype)};
  return {(a - both + (s.node.is("BitwiseOr") ? b : b - both)).to(dtype)};
}

Formula constant_power(Formula base, int64_t exponent) {
  std::optional<Formula> result;
  for (; exponent > 0; exponent /= 2, base = base * base) {
    if (exponent % 2 == 1) result = result ? *result * base : base;
  }
  return *result;
}

Formula power_by_squaring(const Site& s) {
  const Shape& shape = s.node.output().shape();
  const Formula base = s[0].to(DType::Int64);
  const Formula exponent = s[1].to(DType::Int64);
  const auto step = [&](Value, const Values& state) -> Builder::Iteration {
    const Formula result = base.with(state[0]);
    const Formula square = base.with(state[1]);
    const Formula rest = base.with(state[2]);
    const Formula unfinished =
        rest.like(rest > 1).reduced("ReduceSum", all_axes(rest.rank()), false);
    return {{(rest("Mod", 2) > 0).choose(result * square, result), square * square, rest / 2},
            unfinished > 0};
  };
  const Values initial{full(s.g, shape, 1, DType::Int64), base, exponent("Abs")};
  const Formula power = base.with(s.g.loop({}, {}, initial, step)[0]);
  return (exponent < 0)("And", base("Abs") > 1).choose(base.like(0), power);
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
    return {s[0].to(common)("Pow", s[1]).to(dtype)};
  }
  const std::optional<Ints> known = s[1].rank() == 0 ? constant_integers(s[1]) : std::nullopt;
  if (known && known->front() > 0 && known->front() <= kLargestUnrolledPower) {
    return {constant_power(s[0], known->front())};
  }
  return {power_by_squaring(s).to(dtype)};
}

}  // namespace

void add_integer_arithmetic(Compositions& all) {
  all["BitwiseAnd"] = all["BitwiseNot"] = all["BitwiseOr"] = all["BitwiseXor"] = {bitwise};
  all["Clip"] = {clip, compares_int64_vectors};
  all["Max"] = all["Min"] = {extreme, compares_int64_vectors};
  all["Mod"] = {[](const Site& s) -> Values { return {s[0] - s[0] / s[1] * s[1]}; }, is_int64_fmod};
  all["Pow"] = {power, is_awkward_power};
  all["Relu"] = {[](const Site& s) -> Values { return {s[0]("Max", 0)}; }};
  all["Sign"] = {sign, compares_int64_vectors};
}

}  // namespace symport::legal
