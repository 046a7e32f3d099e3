#include "ir/ops.h"

#include <algorithm>
#include <numeric>

namespace symport {

Value cast(Builder& g, Value x, DType dtype) {
  return x.dtype() == dtype ? x : g.op("Cast", {x}, {{"to", dtype}});
}

Value scalar_like(Builder& g, double value, Value x) { return g.scalar(value, x.dtype()); }

Value full(Builder& g, const Shape& shape, double value, DType dtype) {
  if (shape.empty()) return g.scalar(value, dtype);
  const Tensor element = Tensor::from_reals(dtype, {1}, {value});
  return g.op("ConstantOfShape", {g.dims(shape)}, {{"value", element}});
}

Value iota(Builder& g, const Dim& count) {
  return g.op("Range", {g.integer(0), g.dim(count), g.integer(1)});
}

Value reshape(Builder& g, Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return g.op("Reshape", {x, g.dims(shape)}, {{"allowzero", 1}});
}

Value expand(Builder& g, Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  // An axis that keeps its size needs only a 1, which is more often a constant.
  Shape target = shape;
  for (int64_t back = 1; back <= std::min(x.rank(), std::ssize(shape)); ++back) {
    Dim& size = target[shape.size() - back];
    if (size == x.dim(-back)) size = 1;
  }
  return g.with_shape(g.op("Expand", {x, g.dims(target)}), shape);
}

Value transpose(Builder& g, Value x, const Ints& permutation) {
  Ints axes = permutation;
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank());
  return std::ranges::is_sorted(axes) ? x : g.op("Transpose", {x}, {{"perm", axes}});
}

Value swap_axes(Builder& g, Value x, int64_t a, int64_t b) {
  Ints axes = all_axes(x.rank());
  std::swap(axes[normalize_axis(a, x.rank())], axes[normalize_axis(b, x.rank())]);
  return transpose(g, x, axes);
}

Value move_axis(Builder& g, Value x, int64_t from, int64_t to) {
  Ints axes = all_axes(x.rank());
  from = normalize_axis(from, x.rank());
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + normalize_axis(to, x.rank()), from);
  return transpose(g, x, axes);
}

Value unsqueeze(Builder& g, Value x, const Ints& axes) {
  return axes.empty() ? x : g.op("Unsqueeze", {x, g.integers(axes)});
}

Value squeeze(Builder& g, Value x, const Ints& axes) {
  return axes.empty() ? x : g.op("Squeeze", {x, g.integers(axes)});
}

Value concat(Builder& g, const Values& parts, int64_t axis) {
  if (parts.size() == 1) return parts.front();
  return g.op("Concat", parts, {{"axis", normalize_axis(axis, parts.at(0).rank())}});
}

Value slice(Builder& g, Value x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  axis = normalize_axis(axis, x.rank());
  const bool to_end = end == kToEnd || provably_less_equal(x.dim(axis), end);
  if (start == 0 && to_end && step == 1) return x;
  const Value stop = g.dims({to_end && step > 0 ? kToEnd : end});
  const Value steps = step == 1 ? Value() : g.integers({step});
  return g.op("Slice", {x, g.dims({start}), stop, g.integers({axis}), steps});
}

Value select(Builder& g, Value x, int64_t axis, const Dim& index) {
  return g.op("Gather", {x, g.dim(index)}, {{"axis", normalize_axis(axis, x.rank())}});
}

Value reduce(Builder& g, const std::string& op, Value x, const Ints& axes, bool keep_dims) {
  if (axes.empty()) return x;
  // ONNX Runtime ignores a negative axis when the input is empty.
  Ints positive = axes;
  for (int64_t& axis : positive) axis = normalize_axis(axis, x.rank());
  return g.op(op, {x, g.integers(positive)}, {{"keepdims", keep_dims}});
}

Ints all_axes(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

}  // namespace symport
