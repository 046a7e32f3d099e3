// Slices, gathers and scatters.
#include <algorithm>

#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

// No axis is this long, so a bound beyond it is open.
constexpr int64_t kOpenBound = int64_t{1} << 60;

// A bound of a Slice as a distance from the start of the axis, before clamping.
struct Bound {
  Dim offset;
  bool may_be_before;  // whether the offset may be negative
  bool may_be_past;    // whether it may exceed the size
};

// Nothing if the bound's sign, and so the end that it counts from, is not known.
std::optional<Bound> locate(const Dim& bound, const Dim& size) {
  const int64_t number = bound.constant().value_or(0);
  if (number >= kOpenBound || bound == size) return Bound{size, false, false};
  if (number <= -kOpenBound) return Bound{-1, true, false};
  if (bound == -size) return Bound{0, false, false};
  if (provably_nonnegative(bound)) return Bound{bound, false, bound != 0};
  if (provably_less(bound, 0)) return Bound{size + bound, true, false};
  // When one of these is negative, counting it from the end gives the start of the axis too.
  if (bound == size - 1 || bound == size - 2) return Bound{max(bound, 0), false, false};
  return std::nullopt;
}

// A start past the end, or an end before the start, needs no clamp: the length is 0 either way.
Dim forward_length(const Bound& start, const Bound& end, const Dim& size) {
  const Dim last = end.may_be_past ? min(end.offset, size) : end.offset;
  if (start.may_be_before && last == size) return min(size - start.offset, size);
  if (start.may_be_before) return max(min(last - start.offset, last), 0);
  return start.offset == 0 && !end.may_be_before ? last : max(last - start.offset, 0);
}

Dim backward_length(const Bound& start, const Bound& end, const Dim& size) {
  const Dim first = min(max(start.offset, 0), size - 1);
  const Dim length = first - (end.offset == -1 ? end.offset : max(end.offset, -1));
  return length == size ? size : max(length, 0);
}

Dim sliced_size(const Dim& size, const Dim& start, const Dim& end, int64_t step, DimTable& dims) {
  const std::optional<Bound> from = locate(start, size);
  const std::optional<Bound> to = locate(end, size);
  if (!from || !to) return dims.fresh();
  if (step > 0) return ceil_div(forward_length(*from, *to, size), std::min(step, kOpenBound));
  // Going backwards, an end of 0 differs from one before the axis.
  if (end != size && !provably_nonnegative(end) && !provably_less(end, 0)) return dims.fresh();
  return ceil_div(backward_length(*from, *to, size), -std::max(step, -kOpenBound));
}

Types infer_slice(const Node& node, DimTable& dims) {
  Type type = node.input(0).type();
  const int64_t rank = std::ssize(type.shape);
  common_dtype(node, {1, 2, 3, 4});
  require_indices(node, 1);
  const std::optional<int64_t> count = shape_of_rank(node, 1, 1).front().constant();
  const std::optional<Ints> axes = axes_in(node.input(3), rank, count.value_or(rank));
  if (!axes) return {{type.dtype, fresh_shape(rank, dims)}};
  const std::optional<Shape> starts = known_dims(node.input(1));
  const std::optional<Shape> ends = known_dims(node.input(2));
  const std::optional<Ints> steps =
      node.input(4) ? known_integers(node.input(4)) : Ints(axes->size(), 1);
  const bool is_known = starts && ends && steps;
  if (is_known && (starts->size() != axes->size() || ends->size() != axes->size() ||
                   steps->size() != axes->size() || std::ranges::count(*steps, 0) > 0)) {
    reject(node, "each axis needs a start, an end and a step that is not 0");
  }
  for (size_t i = 0; i < axes->size(); ++i) {
    Dim& size = type.shape[(*axes)[i]];
    size = is_known ? sliced_size(size, (*starts)[i], (*ends)[i], (*steps)[i], dims) : dims.fresh();
  }
  return {type};
}

Types infer_gather(const Node& node, DimTable&) {
  require_indices(node, 1);
  const Value data = node.input(0);
  const int64_t axis = node.axis("axis", 0);
  const Shape front = joined(part_of(data.shape(), 0, axis), node.input(1).shape());
  return {{data.dtype(), joined(front, part_of(data.shape(), axis + 1))}};
}

Types infer_gather_elements(const Node& node, DimTable&) {
  require_indices(node, 1);
  return {{node.input(0).dtype(), shape_of_rank(node, 1, node.input(0).rank())}};
}

// The shape of what GatherND reads and ScatterND writes.
Type addressed(const Node& node) {
  const Value data = node.input(0);
  const Value indices = node.input(1);
  if (indices.dtype() != DType::Int64) reject(node, "the indices must be int64");
  const std::optional<int64_t> depth = indices.dim(-1).constant();
  if (!depth) return Type::unknown(data.dtype());
  const int64_t used = node.attributes.integer("batch_dims", 0) + *depth;
  return {data.dtype(),
          joined(part_of(indices.shape(), 0, indices.rank() - 1), part_of(data.shape(), used))};
}

Types infer_gather_nd(const Node& node, DimTable&) { return {addressed(node)}; }

Types scattered(const Node& node, const Type& updates) {
  if (updates.has_shape) {
    const Shape& given = shape_of_rank(node, 2, std::ssize(updates.shape));
    for (size_t i = 0; i < given.size(); ++i) same_size(node, given[i], updates.shape[i]);
  }
  return {{common_dtype(node, {0, 2}), node.input(0).shape()}};
}

Types infer_scatter_elements(const Node& node, DimTable& dims) {
  return scattered(node, infer_gather_elements(node, dims).front());
}

Types infer_scatter_nd(const Node& node, DimTable&) { return scattered(node, addressed(node)); }

}  // namespace

void register_indexing(ShapeRules& rules) {
  rules.add("Slice", infer_slice);
  rules.add("Gather", infer_gather);
  rules.add("GatherElements", infer_gather_elements);
  rules.add("GatherND", infer_gather_nd);
  rules.add("ScatterElements", infer_scatter_elements);
  rules.add("ScatterND", infer_scatter_nd);
}

}  // namespace symport::shape_rules
