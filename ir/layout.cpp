#include "ir/layout.h"

#include <algorithm>

#include "ir/sizes.h"

namespace symport {

Value regroup(Builder& g, Value x, const Shape& shape) {
  if (const auto added = extra_unit_axes(shape, x.shape())) return unsqueeze(g, x, *added);
  if (const auto dropped = extra_unit_axes(x.shape(), shape)) return squeeze(g, x, *dropped);
  return reshape(g, x, shape);
}

Value merge_axes(Builder& g, Value x, int64_t first, int64_t end) {
  return regroup(g, x, splice(x.shape(), first, end, {product(sizes_between(x, first, end))}));
}

Value flatten(Builder& g, Value x) { return merge_axes(g, x, 0, x.rank()); }

Value raise_rank(Builder& g, Value x, int64_t rank) {
  return unsqueeze(g, x, axes_between(0, rank - x.rank()));
}

Value align_at(Builder& g, Value x, int64_t axis, int64_t rank) {
  return unsqueeze(g, x, axes_between(x.rank(), rank - axis));
}

Value stack(Builder& g, Values parts, int64_t axis) {
  axis = normalize_axis(axis, parts.at(0).rank() + 1);
  for (Value& part : parts) part = unsqueeze(g, part, {axis});
  return concat(g, parts, axis);
}

Value flip(Builder& g, Value x, Ints axes) {
  if (x.rank() == 0) return x;
  for (int64_t& axis : axes) axis = normalize_axis(axis, x.rank());
  std::erase_if(axes, [&](int64_t axis) { return provably_less_equal(x.dim(axis), 1); });
  if (axes.empty()) return x;
  const Value back = g.integers(Ints(axes.size(), -1));
  const Value ends = g.integers(Ints(axes.size(), -kToEnd));
  return g.with_shape(g.op("Slice", {x, back, ends, g.integers(axes), back}), x.shape());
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

Value pad_last(Builder& g, Value x, const Shape& before, const Shape& after, Value fill,
               const std::string& mode) {
  if (std::ssize(before) > x.rank()) {
    fail("{} axes of {} cannot be padded", before.size(), to_string(x.type()));
  }
  const Shape untouched(x.rank() - before.size(), 0);
  const Shape pads = joined(joined(untouched, before), joined(untouched, after));
  if (std::ranges::all_of(pads, [](const Dim& amount) { return amount == 0; })) return x;
  return g.op("Pad", {x, g.dims(pads), fill}, {{"mode", mode}});
}

Value pad_axis(Builder& g, Value x, int64_t axis, const Dim& before, const Dim& after, Value fill,
               const std::string& mode) {
  const Shape none(x.rank(), 0);
  return pad_last(g, x, with_size(none, axis, before), with_size(none, axis, after), fill, mode);
}

Value with_length(Builder& g, Value x, int64_t axis, const Dim& length) {
  const Value longer = pad_axis(g, x, axis, 0, max(length - x.dim(axis), 0));
  return crop(g, longer, with_size(x.shape(), axis, length));
}

Value progression(Builder& g, const Dim& start, const Dim& count, const Dim& step) {
  if (!provably_different(step, 0)) {
    const Value offsets = g.op("Mul", {progression(g, 0, count), g.dim(step)});
    return start == 0 ? offsets : g.op("Add", {offsets, g.dim(start)});
  }
  const Value numbers = g.op("Range", {g.dim(start), g.dim(start + count * step), g.dim(step)});
  return g.with_shape(numbers, {count});
}

Value stack_loop(Builder& g, const Shape& shape, const std::function<Value(Value)>& body) {
  const auto step = [&](Value index, const Values&) {
    return Builder::Iteration{{}, {}, {body(index)}};
  };
  const Value stacked = g.loop(g.dim(shape.at(0)), {}, {}, step).front();
  return g.op("Reshape", {stacked, g.dims(shape)}, {{"allowzero", 1}});
}

}  // namespace symport
