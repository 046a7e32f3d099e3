#include "ir/shape_rules/families.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <tuple>

namespace symport::shape_rules {
namespace {

// More than any list of sizes has, and few enough to read at once.
constexpr int64_t kMostSizes = 4096;

// Sizes that the user named read best, and are the cheapest to compute.
auto complexity(const Dim& dim) {
  const bool depends_on_data = dim.any_symbol([](const Symbol& s) { return !s.from_input; });
  return std::tuple(!dim.is_constant(), depends_on_data, dim.symbol() ? 0 : to_string(dim).size());
}

DType agree(const Node& node, DType seen, Value next) {
  if (!next) return seen;
  if (seen != DType::Undefined && seen != next.dtype()) {
    reject(node, "the operands must have one element type");
  }
  return next.dtype();
}

}  // namespace

void add_all(ShapeRules& rules, std::initializer_list<const char*> ops, const ShapeRule& rule) {
  for (const char* op : ops) rules.add(op, rule);
}

Types like_input(const Node& node, DimTable& /*dims*/) { return {node.input(0).type()}; }

void reject(const Node& node, const std::string& problem) {
  Strings inputs;
  for (const Value input : node.inputs()) inputs.push_back(input ? to_string(input.type()) : "_");
  fail("{}({}): {}", node.op(), fmt::join(inputs, ", "), problem);
}

DType common_dtype(const Node& node, std::initializer_list<size_t> places) {
  DType dtype = DType::Undefined;
  for (const size_t place : places) dtype = agree(node, dtype, node.input(place));
  return dtype;
}

DType common_dtype(const Node& node) {
  DType dtype = DType::Undefined;
  for (const Value input : node.inputs()) dtype = agree(node, dtype, input);
  return dtype;
}

DType dtype_or(const Node& node, std::string_view attribute, DType fallback) {
  return node.attributes.integer(attribute, 0) != 0 ? node.attributes.dtype(attribute) : fallback;
}

void require_indices(const Node& node, size_t place) {
  const Value input = node.input(place);
  if (input && input.dtype() != DType::Int64 && input.dtype() != DType::Int32) {
    reject(node, fmt::format("input {} must be int32 or int64", place));
  }
}

const Shape& shape_of_rank(const Node& node, size_t place, int64_t rank) {
  const Value input = node.input(place);
  if (input.rank() != rank) reject(node, fmt::format("input {} must have rank {}", place, rank));
  return input.shape();
}

Dim simpler(const Dim& a, const Dim& b) { return a != b && complexity(b) < complexity(a) ? b : a; }

Dim same_size(const Node& node, const Dim& a, const Dim& b) {
  if (a == b) return a;
  if (provably_different(a, b)) {
    reject(node, fmt::format("the sizes {} and {} must be equal", to_string(a), to_string(b)));
  }
  return simpler(a, b);
}

std::optional<Shape> known_dims(Value value) {
  if (value.as_dims()) return value.as_dims();
  const Tensor* tensor = value.constant();
  if (!tensor || !is_integer(tensor->dtype()) || tensor->count() > kMostSizes) return std::nullopt;
  return to_shape(tensor->integers());
}

std::optional<Ints> known_integers(Value value) {
  const std::optional<Shape> dims = known_dims(value);
  return dims ? constant_sizes(*dims) : std::nullopt;
}

Dim size_in(Value value, DimTable& dims) {
  const std::optional<Shape> known = known_dims(value);
  return known && known->size() == 1 ? known->front() : dims.fresh();
}

std::optional<Shape> sizes_in(Value value, DimTable& dims) {
  if (std::optional<Shape> known = known_dims(value)) return known;
  const std::optional<int64_t> count = product(value.shape()).constant();
  return count ? std::optional(fresh_shape(*count, dims)) : std::nullopt;
}

Shape sizes_in(const Node& node, size_t place, int64_t count, DimTable& dims) {
  const std::optional<Shape> sizes = sizes_in(node.input(place), dims);
  if (sizes && std::ssize(*sizes) != count) {
    reject(node, fmt::format("input {} must have {} elements", place, count));
  }
  return sizes ? *sizes : fresh_shape(count, dims);
}

std::optional<Ints> axes_in(Value value, int64_t rank, int64_t count) {
  std::optional<Ints> axes = value ? known_integers(value) : all_axes(count);
  if (!axes) return std::nullopt;
  for (int64_t& axis : *axes) axis = normalize_axis(axis, rank);
  return axes;
}

Shape fresh_shape(int64_t rank, DimTable& dims) {
  Shape shape;
  for (int64_t i = 0; i < rank; ++i) shape.push_back(dims.fresh());
  return shape;
}

Shape part_of(const Shape& shape, int64_t start, std::optional<int64_t> end) {
  const int64_t stop = end.value_or(std::ssize(shape));
  if (start < 0 || start > stop || stop > std::ssize(shape)) {
    fail("the shape {} has too few axes", to_string(shape));
  }
  return {shape.begin() + start, shape.begin() + stop};
}

}  // namespace symport::shape_rules
