#include "ir/contents.h"

#include <algorithm>

#include "ir/sizes.h"

namespace symport {
namespace {

using Maybe = std::optional<Dim>;
using Arithmetic = Maybe (*)(const Dim&, const Dim&);

// In characters. A longer expression may take more nodes to compute than the ones that it replaces.
constexpr size_t kLongestExpression = 200;
constexpr int64_t kMostElements = 64;

Maybe truth(bool provably_true, bool provably_false) {
  return provably_true ? Maybe(1) : provably_false ? Maybe(0) : std::nullopt;
}

Maybe is_less(const Dim& a, const Dim& b) {
  return truth(provably_less(a, b), provably_less_equal(b, a));
}

Maybe negated(const Maybe& known) { return known ? Maybe(1 - *known) : std::nullopt; }

Arithmetic arithmetic_of(const Node& node) {
  using D = const Dim&;
  static const std::unordered_map<std::string, Arithmetic> table{
      {"Add", [](D a, D b) -> Maybe { return a + b; }},
      {"Sub", [](D a, D b) -> Maybe { return a - b; }},
      {"Mul", [](D a, D b) -> Maybe { return a * b; }},
      {"Min", [](D a, D b) -> Maybe { return min(a, b); }},
      {"Max", [](D a, D b) -> Maybe { return max(a, b); }},
      {"Mod", [](D a, D b) { return b == 0 ? Maybe() : mod(a, b); }},
      {"Div",
       [](D a, D b) {
         if (b == 0) return Maybe();
         const bool one_sign = provably_nonnegative(a) && provably_nonnegative(b);
         return one_sign || mod(a, b) == 0 ? floor_div(a, b) : Maybe();
       }},
      {"Equal", [](D a, D b) { return truth(a == b, a != b && provably_different(a, b)); }},
      {"Less", is_less},
      {"Greater", [](D a, D b) { return is_less(b, a); }},
      {"LessOrEqual", [](D a, D b) { return negated(is_less(b, a)); }},
      {"GreaterOrEqual", [](D a, D b) { return negated(is_less(a, b)); }},
  };
  const auto found = table.find(node.op());
  if (found == table.end() || node.inputs().size() != 2) return nullptr;
  return node.attributes.integer("fmod", 0) == 0 ? found->second : nullptr;
}

std::optional<Shape> elementwise(Arithmetic apply, const Shape& a, const Shape& b, size_t count) {
  Shape result;
  for (size_t i = 0; i < count; ++i) {
    const Maybe element = apply(a[a.size() == 1 ? 0 : i], b[b.size() == 1 ? 0 : i]);
    if (!element) return std::nullopt;
    if (!element->is_constant() && to_string(*element).size() > kLongestExpression) return {};
    result.push_back(*element);
  }
  return result;
}

std::optional<Shape> gathered(const Shape& data, const Shape& indices) {
  const std::optional<Ints> places = constant_sizes(indices);
  if (!places) return std::nullopt;
  Shape result;
  for (const int64_t place : *places) {
    if (place < -std::ssize(data) || place >= std::ssize(data)) return std::nullopt;
    result.push_back(data[normalize_axis(place, std::ssize(data))]);
  }
  return result;
}

std::optional<Shape> rearranged(const Node& node) {
  const Shape& first = *node.input(0).as_dims();
  if (node.is("Identity") || node.is("Reshape") || node.is("Squeeze") || node.is("Unsqueeze") ||
      (node.is("Cast") && node.output().dtype() == DType::Int64)) {
    return first;
  }
  if (node.is("Neg") && first.size() == 1) return Shape{-first.front()};
  if (node.is("ReduceProd") && node.inputs().size() == 1 && node.attributes.empty()) {
    return Shape{product(first)};
  }
  if (node.is("Gather")) return gathered(first, *node.input(1).as_dims());
  if (node.is("Slice") && (!node.input(4) || node.input(4).as_dims() == Shape{1})) {
    const std::optional<Ints> start = constant_sizes(*node.input(1).as_dims());
    const std::optional<Ints> end = constant_sizes(*node.input(2).as_dims());
    if (start && end && start->size() == 1) return clamped_range(first, start->at(0), end->at(0));
  }
  if (!node.is("Concat")) return std::nullopt;
  Shape joined;
  for (const Value input : node.inputs()) {
    joined.insert(joined.end(), input.as_dims()->begin(), input.as_dims()->end());
  }
  return joined;
}

}  // namespace

std::optional<Shape> known_contents(const Node& node) {
  if (node.outputs().size() != 1 || !node.input(0)) return std::nullopt;
  const Type& type = node.output().type();
  if (!type.is_known_tensor() || type.shape.size() > 1) return std::nullopt;
  const std::optional<int64_t> count = product(type.shape).constant();
  if (!count || *count > kMostElements) return std::nullopt;

  if (node.is("Size")) return Shape{product(node.input(0).shape())};
  if (node.is("Shape")) {
    const Attributes& range = node.attributes;
    return clamped_range(node.input(0).shape(), range.integer("start", 0),
                         range.integer("end", INT64_MAX));
  }
  if (!std::ranges::all_of(node.inputs(), [](Value input) { return !input || input.as_dims(); })) {
    return std::nullopt;
  }
  if (const Arithmetic apply = arithmetic_of(node)) {
    return elementwise(apply, *node.input(0).as_dims(), *node.input(1).as_dims(), *count);
  }
  return rearranged(node);
}

}  // namespace symport
