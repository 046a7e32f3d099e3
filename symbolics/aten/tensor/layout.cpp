#include "symbolics/aten/tensor/layout.h"

#include <algorithm>

#include "symbolics/promotion.h"

namespace symport::tensor_ops {
namespace {

// The axes of `longer` that `shorter` lacks, if they all have size 1.
std::optional<Ints> extra_unit_axes(const Shape& longer, const Shape& shorter) {
  Ints extra;
  size_t matched = 0;
  for (int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      extra.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(extra) : std::nullopt;
}

}  // namespace

Shape shape_of(const Operand& operand) {
  if (operand.is_number()) return {};
  if (!operand.is(Kind::Tensor) && !operand.is(Kind::Complex)) {
    unsupported("{} where a tensor is expected", describe(operand.kind()));
  }
  Shape shape = operand.value().shape();
  if (operand.is(Kind::Complex)) shape.pop_back();
  return shape;
}

DType dtype_of(const Call& call, const Operand& operand) {
  const DType real = result_type({operand}, call.default_float());
  if (!operand.is(Kind::Complex)) return real;
  return real == DType::Float64 ? DType::Complex128 : DType::Complex64;
}

Shape splice(Shape shape, int64_t first, int64_t last, const Shape& sizes) {
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + last), sizes.begin(),
               sizes.end());
  return shape;
}

Shape with_size(Shape shape, int64_t axis, const Dim& size) {
  shape.at(axis) = size;
  return shape;
}

Ints inverse_permutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse.at(permutation[i]) = i;
  return inverse;
}

Ints axes_first(Ints axes, int64_t rank) {
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) axes.push_back(axis);
  }
  return axes;
}

Dim wrap_index(const Dim& index, const Dim& size) {
  if (index.is_constant()) return index.constant_term() < 0 ? index + size : index;
  const Dim is_negative = min(max(-index, 0), 1);
  return index + size * is_negative;
}

Dim clamp_bound(const Dim& bound, const Dim& size) {
  if (bound == kToEnd) return size;
  return min(max(wrap_index(bound, size), 0), size);
}

Value regroup(Builder& g, Value x, const Shape& shape) {
  if (const auto added = extra_unit_axes(shape, x.shape())) return unsqueeze(g, x, *added);
  if (const auto dropped = extra_unit_axes(x.shape(), shape)) return squeeze(g, x, *dropped);
  return reshape(g, x, shape);
}

Value merge_axes(Builder& g, Value x, int64_t first, int64_t last) {
  const Shape& shape = x.shape();
  const Dim merged = product({shape.begin() + first, shape.begin() + last});
  return regroup(g, x, splice(shape, first, last, {merged}));
}

Value flatten(Builder& g, Value x) { return merge_axes(g, x, 0, x.rank()); }

Value raise_rank(Builder& g, Value x, int64_t rank) {
  return unsqueeze(g, x, all_axes(std::max<int64_t>(rank - x.rank(), 0)));
}

Value align_at(Builder& g, Value x, int64_t axis, int64_t rank) {
  Ints added;
  for (int64_t next = x.rank(); next < rank - axis; ++next) added.push_back(next);
  return unsqueeze(g, x, added);
}

Value broadcast_value(Builder& g, Value x, const Shape& shape) {
  const int64_t extra = std::max<int64_t>(x.rank() - std::ssize(shape), 0);
  x = squeeze(g, x, all_axes(extra));
  return x.rank() == 0 ? filled(g, shape, x) : expand(g, x, shape);
}

Value crop(Builder& g, Value x, const Shape& shape) {
  Ints axes;
  Shape ends;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == shape.at(axis)) continue;
    axes.push_back(axis);
    ends.push_back(shape[axis]);
  }
  if (axes.empty()) return x;
  const Value starts = g.integers(Ints(axes.size(), 0));
  return g.with_shape(g.op("Slice", {x, starts, g.dims(ends), g.integers(axes)}), shape);
}

Value stack(Builder& g, Values parts, int64_t axis) {
  axis = normalize_axis(axis, parts.at(0).rank() + 1);
  for (Value& part : parts) part = unsqueeze(g, part, {axis});
  return concat(g, parts, axis);
}

Value filled(Builder& g, const Shape& shape, Value element) {
  const Tensor* known = element.name().empty() ? element.constant() : nullptr;
  if (!known || shape.empty()) return expand(g, regroup(g, element, {}), shape);
  const Tensor value = Tensor::from_bytes(known->dtype(), {1}, known->load().data);
  return g.with_shape(g.op("ConstantOfShape", {g.dims(shape)}, {{"value", value}}), shape);
}

Value progression(Builder& g, const Dim& start, const Dim& count, const Dim& step) {
  if (!provably_different(step, 0)) {
    const Value offsets = g.op("Mul", {progression(g, 0, count), g.dim(step)});
    return start == 0 ? offsets : g.op("Add", {offsets, g.dim(start)});
  }
  const Value numbers = g.op("Range", {g.dim(start), g.dim(start + count * step), g.dim(step)});
  return g.with_shape(numbers, {count});
}

Value true_places(Builder& g, Value mask) {
  return g.op("NonZero", {raise_rank(g, cast(g, mask, DType::Bool), 1)});
}

Value true_offsets(Builder& g, Value mask) {
  return squeeze(g, true_places(g, flatten(g, mask)), {0});
}

Value as_index(Builder& g, Value index) {
  return index.dtype() == DType::Int32 ? index : cast(g, index, DType::Int64);
}

}  // namespace symport::tensor_ops
