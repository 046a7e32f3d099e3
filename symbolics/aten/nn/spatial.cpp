#include "symbolics/aten/nn/spatial.h"

namespace symport::nn {

void add_spatial(Registry& registry, std::string_view pattern, const Ints& counts,
                 SpatialSymbolic symbolic) {
  for (const int64_t spatial : counts) {
    registry.add(fmt::format(fmt::runtime(pattern), spatial),
                 [=](Builder& g, const Call& call) { return symbolic(g, call, spatial); });
  }
}

Ints per_axis(const Call& call, std::string_view name, int64_t spatial, const Ints& fallback) {
  Ints values = call.has(name) ? call.integers(name) : Ints();
  if (values.empty()) values = fallback;
  if (values.size() == 1) return Ints(spatial, values.front());
  if (std::ssize(values) != spatial) {
    unsupported("'{}' has {} entries for {} spatial axes", name, values.size(), spatial);
  }
  return values;
}

Expr with_batch(const Expr& x, int64_t spatial) {
  return x.rank() == spatial + 1 ? x.unsqueeze({0}) : x;
}

Expr batched_like(const Expr& result, Value original) {
  return result.rank() > original.rank() ? result.squeeze({0}) : result;
}

Dim Window::places(size_t axis, const Dim& size) const {
  return floor_div(size + pad_before[axis] + pad_after[axis] - extent(axis), stride[axis]) + 1;
}

Expr Window::positions(Builder& g, size_t axis, const Dim& size) const {
  const Expr starts = counting(g, places(axis, size)).trailing(1) * stride[axis];
  return starts + (counting(g, kernel[axis]) * dilation[axis] - pad_before[axis]);
}

Ints Window::pads() const {
  Ints both = pad_before;
  both.insert(both.end(), pad_after.begin(), pad_after.end());
  return both;
}

Window read_window(const Call& call, int64_t spatial) {
  const Ints kernel = per_axis(call, "kernel_size", spatial, {});
  const Ints padding = per_axis(call, "padding", spatial, {0});
  return {kernel, per_axis(call, "stride", spatial, kernel),
          per_axis(call, "dilation", spatial, {1}), padding, padding};
}

Expr apply_taps(const Expr& x, int64_t axis, const Taps& taps) {
  axis = normalize_axis(axis, x.rank());
  Expr read = x.gather(axis, taps.positions);
  if (taps.weights) read = read * x.with(taps.weights).trailing(x.rank() - 1 - axis);
  return read.rank() > x.rank() ? read.sum({axis + 1}) : read;
}

Expr spread_taps(const Expr& x, int64_t axis, const Taps& taps, const Dim& size) {
  Builder& g = x.builder();
  Expr parts = x.move_axis(axis, -1);
  const Shape shape = with_last_sizes(parts, {size});
  Expr positions = x.with(taps.positions);
  if (positions.rank() == 2) {
    parts = parts.trailing(1).expand(joined(parts.shape(), {positions.dim(1)}));
    if (taps.weights) parts = parts * taps.weights;
    parts = parts.merged(-2, -1);
    positions = positions.merged(0, 1);
  }
  const Value sums = g.op("ScatterElements",
                          {full(g, shape, 0, x.dtype()), positions.expand(parts.shape()), parts},
                          {{"axis", x.rank() - 1}, {"reduction", std::string("add")}});
  return x.with(sums).move_axis(-1, axis);
}

}  // namespace symport::nn
