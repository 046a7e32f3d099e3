#include "ir/conditions.h"

#include <cmath>

namespace symport {
namespace {

// Half of the range, so that the difference of two does not wrap around.
std::optional<Dim> dim_of(Value value) {
  if (value.as_dims() && value.as_dims()->size() == 1) {
    const Dim& dim = value.as_dims()->front();
    const bool is_moderate = dim.constant_term() > -(1LL << 61) && dim.constant_term() < 1LL << 61;
    return is_moderate ? std::optional(dim) : std::nullopt;
  }
  return std::nullopt;
}

// Without what only changes how a truth is held.
Value unwrapped(Value value) {
  const Node* node = value.producer();
  const bool is_reshaped = node && (node->is("Reshape") || node->is("Squeeze"));
  return is_reshaped ? unwrapped(node->input(0)) : value;
}

}  // namespace

std::optional<Condition> condition_of(Value value, double expected, bool is_truth) {
  using Relation = Condition::Relation;
  value = unwrapped(value);
  const auto oriented = [&](const Condition& condition) {
    return expected != 0 ? condition : !condition;
  };
  if (const std::optional<Dim> dim = dim_of(value)) {
    if (is_truth) return oriented({*dim, Relation::NonZero});
    if (std::abs(expected) >= 0x1p53) return {};
    return Condition{*dim - static_cast<int64_t>(expected), Relation::Zero};
  }
  const Node* node = value.producer();
  if (!node || !is_truth || !node->input(0)) return {};
  if (node->is("Not")) return condition_of(node->input(0), expected == 0, true);
  if (node->is("Cast") && value.dtype() == DType::Bool)
    return condition_of(node->input(0), expected, true);
  const std::optional<Dim> a = dim_of(node->input(0));
  const std::optional<Dim> b = node->input(1) ? dim_of(node->input(1)) : std::nullopt;
  if (!a || !b) return {};
  if (node->is("Equal")) return oriented({*a - *b, Relation::Zero});
  if (node->is("GreaterOrEqual")) return oriented({*a - *b, Relation::NonNegative});
  if (node->is("LessOrEqual")) return oriented({*b - *a, Relation::NonNegative});
  if (node->is("Greater")) return oriented({*a - *b - 1, Relation::NonNegative});
  if (node->is("Less")) return oriented({*b - *a - 1, Relation::NonNegative});
  return {};
}

}  // namespace symport
