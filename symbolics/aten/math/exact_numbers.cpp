// Reads float64 arithmetic on sizes back as fractions of Dims.
#include <cmath>

#include "symbolics/aten/math/numbers.h"

namespace symport {
namespace {

// These bounds keep every product of sizes well within the 53 bits of a float64.
constexpr int kDeepest = 6;
constexpr int64_t kFinestDenominator = 1024;
constexpr double kLargestConstant = 0x1p31;

struct Fraction {
  Dim numerator;
  Dim denominator = 1;
  // The float64 is this fraction exactly. Otherwise it is the nearest one, which has the same floor
  // and ceiling but cannot be computed with.
  bool is_exact = true;
};

std::optional<Fraction> constant_fraction(double number) {
  if (!(std::abs(number) <= kLargestConstant)) return std::nullopt;
  for (int64_t denominator = 1; denominator <= kFinestDenominator; denominator *= 2) {
    const double numerator = number * static_cast<double>(denominator);
    if (numerator == std::floor(numerator)) {
      return Fraction{static_cast<int64_t>(numerator), denominator};
    }
  }
  return std::nullopt;
}

std::optional<Fraction> combined(const Node& node, const Fraction& a, const Fraction& b) {
  if (!a.is_exact || !b.is_exact) return std::nullopt;
  const Dim left = a.numerator * b.denominator;
  const Dim right = b.numerator * a.denominator;
  const Dim common = a.denominator * b.denominator;
  if (common.constant() > kFinestDenominator) return std::nullopt;
  if (node.is("Add")) return Fraction{left + right, common};
  if (node.is("Sub")) return Fraction{left - right, common};
  if (node.is("Mul")) return Fraction{a.numerator * b.numerator, common};
  if (!node.is("Div") || right == 0) return std::nullopt;
  const int64_t divisor = right.constant().value_or(0);
  return Fraction{left, right, divisor > 0 && (divisor & (divisor - 1)) == 0};
}

std::optional<Fraction> as_fraction(Value value, int depth) {
  if (value.constant()) return constant_fraction(value.constant()->reals().at(0));
  const Node* node = value.producer();
  if (!node || depth > kDeepest || value.dtype() != DType::Float64) return std::nullopt;
  if (node->is("Cast")) {
    const std::optional<Shape>& dims = node->input(0).as_dims();
    return dims ? std::optional(Fraction{dims->front()}) : std::nullopt;
  }
  const bool is_unary = node->is("Floor") || node->is("Ceil") || node->is("Neg");
  const bool is_binary = node->is("Add") || node->is("Sub") || node->is("Mul") || node->is("Div");
  if (!is_unary && !is_binary) return std::nullopt;
  const std::optional<Fraction> a = as_fraction(node->input(0), depth + 1);
  if (!a) return std::nullopt;
  if (node->is("Floor")) return Fraction{floor_div(a->numerator, a->denominator)};
  if (node->is("Ceil")) return Fraction{ceil_div(a->numerator, a->denominator)};
  if (node->is("Neg")) return Fraction{-a->numerator, a->denominator, a->is_exact};
  const std::optional<Fraction> b = as_fraction(node->input(1), depth + 1);
  return b ? combined(*node, *a, *b) : std::nullopt;
}

}  // namespace

Dim truncate_number(const Call& call, const Operand& number) {
  if (!number.is(Operand::Kind::Float) || !number.value()) return call.to_dim(number);
  const std::optional<Fraction> fraction = as_fraction(number.value(), 0);
  if (!fraction || !provably_nonnegative(fraction->denominator)) return call.to_dim(number);
  const auto& [numerator, denominator, is_exact] = *fraction;
  if (denominator == 1) return numerator;
  if (provably_nonnegative(numerator)) return floor_div(numerator, denominator);
  return floor_div(max(numerator, 0), denominator) - floor_div(max(-numerator, 0), denominator);
}

}  // namespace symport
