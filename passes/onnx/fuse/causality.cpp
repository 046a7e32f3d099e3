// Reads from the nodes that make a mask whether it hides the future.
#include <algorithm>

#include "passes/onnx/fuse/fuse.h"
#include "passes/onnx/simplify/match.h"

namespace symport::fuse {
namespace {

using simplify::made_by;

// If the value's elements, in order, count up by one: the first of them.
std::optional<Dim> first_of_count(Value value) {
  if (const std::optional<Ints> numbers = simplify::literal_integers(value)) {
    const auto skips = [](int64_t a, int64_t b) { return b != a + 1; };
    const bool counts = value.dtype() == DType::Int64 && !numbers->empty() &&
                        std::ranges::adjacent_find(*numbers, skips) == numbers->end();
    return counts ? std::optional<Dim>(numbers->front()) : std::nullopt;
  }
  const Node* node = made_by(value);
  if (!node || value.dtype() != DType::Int64) return std::nullopt;
  const auto number = [](Value x) {
    return x.rank() == 0 && x.as_dims() ? std::optional(x.as_dims()->front()) : std::nullopt;
  };
  if (node->is("Range")) return number(node->input(2)) == 1 ? number(node->input(0)) : std::nullopt;
  if (node->is("Reshape") || node->is("Unsqueeze")) return first_of_count(node->input(0));
  if (!node->is("Add")) return std::nullopt;
  const size_t place = number(node->input(1)) ? 1 : 0;
  const std::optional<Dim> shift = number(node->input(place));
  const std::optional<Dim> first = shift ? first_of_count(node->input(1 - place)) : std::nullopt;
  return first ? std::optional(*first + *shift) : std::nullopt;
}

// The same, if they lie along that one axis and are that many.
std::optional<Dim> first_along(Value value, int64_t axis, const Dim& count) {
  const bool lies_so =
      value.rank() >= -axis && value.dim(axis) == count && product(value.shape()) == count;
  return lies_so ? first_of_count(value) : std::nullopt;
}

}  // namespace

Causality causality_of(Value mask, const Dim& queries, const Dim& past) {
  const Node* node = made_by(mask);
  if (!node) return Causality::None;
  if (node->is("Expand")) return causality_of(node->input(0), queries, past);
  if (node->is("And")) {
    const auto hides = [&](Value x) { return causality_of(x, queries, past) != Causality::None; };
    return std::ranges::any_of(node->inputs(), hides) ? Causality::Partly : Causality::None;
  }
  if (!node->is("LessOrEqual") && !node->is("GreaterOrEqual")) return Causality::None;
  const size_t place = node->is("LessOrEqual") ? 0 : 1;
  const std::optional<Dim> key = first_along(node->input(place), -1, past + queries);
  const std::optional<Dim> query = first_along(node->input(1 - place), -2, queries);
  return key && query && *query - *key == past ? Causality::Wholly : Causality::None;
}

}  // namespace symport::fuse
