// Pooling with a sliding window.
#include "symbolics/aten/nn/pooling.h"

#include <algorithm>
#include <utility>

#include "ir/formulas.h"
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/sliding.h"

namespace symport::nn {
namespace {

// Opsets and runtimes disagree on ceil_mode, so it is said as padding at the end. A window may not
// start in the padding, which bounds the amount by the window's extent.
Window pooling_window(const Call& call, int64_t spatial) {
  Window window = read_window(call, spatial);
  if (!call.flag("ceil_mode")) return window;
  const Shape sizes = last_sizes(call.tensor("self"), spatial);
  for (int64_t i = 0; i < spatial; ++i) {
    const int64_t pad = window.pad_before[i];
    window.pad_after[i] = std::min(pad + window.stride[i], window.extent(i)) - 1;
    const Dim reach = (window.places(i, sizes[i]) - 1) * window.stride[i] + window.extent(i);
    if (const std::optional<int64_t> needed = (reach - sizes[i] - pad).constant()) {
      window.pad_after[i] = std::max(pad, *needed);
    }
  }
  return window;
}

Attributes attributes_of(const Window& window) {
  Attributes attributes{
      {"kernel_shape", window.kernel}, {"strides", window.stride}, {"pads", window.pads()}};
  if (std::ranges::max(window.dilation) > 1) attributes.set({"dilations", window.dilation});
  return attributes;
}

// ONNX's pools take their windows as attributes. Any other window gathers its taps.
bool has_fixed_window(const Call& call, int64_t spatial) {
  return std::ranges::all_of(read_sliding(call, spatial), &Sliding::is_fixed);
}

bool suits_max_pool(const Call& call, int64_t spatial) {
  if (!has_fixed_window(call, spatial)) return false;
  const Window window = pooling_window(call, spatial);
  for (size_t i = 0; i < window.kernel.size(); ++i) {
    if (std::max(window.pad_before[i], window.pad_after[i]) >= window.kernel[i]) return false;
  }
  return is_floating(call.tensor("self").dtype());
}

// The taps of a dilated window may step over a short axis, and then find the lowest value.
Expr with_room_for_gaps(const Expr& x, const Slidings& axes) {
  Shape after;
  for (const Sliding& axis : axes) after.push_back(min(axis.padding, 1) * (axis.dilation - 1));
  return x.padded_last(Shape(after.size(), 0), after, x.like(lowest_of(x.dtype())));
}

// A tap in the padding reads the first real element of its window again.
Maxima gathered_maxima(const Expr& x, const Slidings& axes) {
  Values windows;
  for (const Sliding& axis : axes) {
    const Expr positions = axis.positions(x.builder());
    const Expr start = positions.narrow(1, 0, 1);
    const Expr first = maximum(start, modulo(start, axis.dilation));
    windows.push_back(where(positions < axis.size, maximum(positions, first), first));
  }
  return maxima_in_windows(with_room_for_gaps(x, axes), windows, last_sizes(x, std::ssize(axes)));
}

// A kernel that is a dynamic axis's size, as in avg_pool2d(x, x.shape[2:]), is a reduction. Gives
// the pooling that is left after it, if there is such a kernel.
std::optional<Call> after_whole_axes(Builder& g, const Call& call, int64_t spatial,
                                     const char* reduction) {
  const Value self = call.tensor("self");
  Shape kernel;
  Shape stride;
  Ints axes;
  for (const Sliding& axis : read_sliding(call, spatial)) {
    const bool is_whole = !axis.kernel.is_constant() && axis.kernel == axis.size &&
                          axis.padding == 0 && axis.dilation == 1;
    if (is_whole) axes.push_back(self.rank() - spatial + std::ssize(kernel));
    kernel.push_back(is_whole ? 1 : axis.kernel);
    stride.push_back(is_whole ? 1 : axis.stride);
  }
  if (axes.empty() || call.has("divisor_override") || !is_floating(self.dtype()))
    return std::nullopt;
  return call.with("self", reduce(g, reduction, self, axes, true))
      .with("kernel_size", Operand::sizes(kernel))
      .with("stride", Operand::sizes(stride));
}

Operand max_pool(Builder& g, const Call& call, int64_t spatial) {
  if (const auto rest = after_whole_axes(g, call, spatial, "ReduceMax"))
    return max_pool(g, *rest, spatial);
  const Expr self = argument(g, call, "self");
  if (!suits_max_pool(call, spatial))
    return gathered_maxima(self, read_sliding(call, spatial)).values;
  const Window window = pooling_window(call, spatial);
  return batched_like(with_batch(self, spatial).apply("MaxPool", attributes_of(window)), self);
}

Operand max_pool_with_indices(Builder& g, const Call& call, int64_t spatial) {
  const Expr self = argument(g, call, "self");
  if (!suits_max_pool(call, spatial)) {
    const auto [values, indices] = gathered_maxima(self, read_sliding(call, spatial));
    return Values{values, indices};
  }
  const Window window = pooling_window(call, spatial);
  const Values found =
      g.op("MaxPool", {with_batch(self, spatial)}, attributes_of(window), Outputs{2});
  // ONNX counts over the whole tensor, and PyTorch within a channel.
  const Expr indices = modulo(self.with(found[1]), product(last_sizes(self, spatial)));
  return Values{batched_like(self.with(found[0]), self), batched_like(indices, self)};
}

Expr average(const Expr& x, const Window& window, bool count_padding) {
  Attributes attributes = attributes_of(window);
  attributes.set({"count_include_pad", count_padding});
  return x.apply("AveragePool", attributes);
}

// How many elements each window along one axis is divided by.
Expr divisors(Builder& g, const Call& call, const Sliding& axis) {
  const Expr positions = axis.positions(g);
  const Dim margin = call.flag("count_include_pad") ? axis.padding : 0;
  return (positions >= -margin && positions < axis.size + margin).to(DType::Int64).sum({1});
}

// A tap in the padding reads one more element past the end of the axis.
Taps window_sums(Builder& g, const Sliding& axis) {
  const Expr positions = axis.positions(g);
  return {where(positions < 0, axis.size, minimum(positions, axis.size))};
}

// Divides the sums of all windows.
Expr divided(const Expr& sums, const Call& call, const Slidings& axes) {
  if (call.has("divisor_override")) return sums / call.size("divisor_override");
  Expr count = divisors(sums.builder(), call, axes[0]);
  for (size_t i = 1; i < axes.size(); ++i)
    count = count.trailing(1) * divisors(sums.builder(), call, axes[i]);
  return sums / count;
}

Expr gathered_average(const Expr& self, const Call& call, const Slidings& axes) {
  Expr x = self.widened();
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const int64_t axis = i - std::ssize(axes);
    x = apply_taps(x.padded(axis, 0, 1), axis, window_sums(x.builder(), axes[i]));
  }
  return divided(x, call, axes).to(self.dtype());
}

Operand avg_pool(Builder& g, const Call& call, int64_t spatial) {
  if (const auto rest = after_whole_axes(g, call, spatial, "ReduceMean"))
    return avg_pool(g, *rest, spatial);
  const Expr self = argument(g, call, "self");
  // Runtimes would pool these types in float32.
  const bool is_exact = !is_floating(self.dtype()) || self.dtype() == DType::Float64;
  if (is_exact || !has_fixed_window(call, spatial))
    return gathered_average(self, call, read_sliding(call, spatial));
  Window window = pooling_window(call, spatial);
  Expr x = with_batch(self, spatial);
  if (call.has("divisor_override")) {
    const Expr sums = average(x, window, true) * product(to_shape(window.kernel));
    return batched_like(sums / call.size("divisor_override"), self);
  }
  const bool count_padding = call.flag("count_include_pad");
  if (!count_padding || window.pad_before == window.pad_after) {
    return batched_like(average(x, window, count_padding), self);
  }
  // The user's padding counts, and that for ceil_mode does not.
  x = x.padded_last(to_shape(window.pad_before), to_shape(window.pad_before));
  for (int64_t i = 0; i < spatial; ++i)
    window.pad_after[i] -= std::exchange(window.pad_before[i], 0);
  return batched_like(average(x, window, false), self);
}

Operand avg_pool_backward(Builder& g, const Call& call, int64_t spatial) {
  const Expr grad = argument(g, call, "grad_output");
  const Slidings axes = read_sliding(call, spatial);
  Expr x = divided(grad.widened(), call, axes);
  for (int64_t i = 0; i < spatial; ++i) {
    x = spread_taps(x, i - spatial, window_sums(g, axes[i]), axes[i].size + 1)
            .narrow(i - spatial, 0, axes[i].size);
  }
  return x.to(grad.dtype());
}

// Puts each element at its index within the flattened spatial axes of a tensor of zeros.
Expr scattered(const Expr& x, Value indices, const Shape& sizes, const Attributes& how) {
  const Expr flat = x.merged(-std::ssize(sizes), -1);
  Builder& g = x.builder();
  Attributes attributes = how;
  attributes.set({"axis", flat.rank() - 1});
  const Value zeros = full(g, with_last_sizes(flat, {product(sizes)}), 0, x.dtype());
  const Value placed =
      g.op("ScatterElements", {zeros, reshape(g, indices, flat.shape()), flat}, attributes);
  return x.with(placed).split(-1, sizes);
}

Operand max_unpool(Builder& g, const Call& call, int64_t /*spatial*/) {
  return scattered(argument(g, call, "self"), call.tensor("indices"), call.sizes("output_size"),
                   {});
}

Operand max_pool_backward(Builder& g, const Call& call, int64_t spatial) {
  return scattered(argument(g, call, "grad_output"), call.tensor("indices"),
                   last_sizes(call.tensor("self"), spatial), {{"reduction", std::string("add")}});
}

}  // namespace

// Taking the last axis first makes the first maximum in row-major order win, as in PyTorch.
Maxima maxima_in_windows(const Expr& x, const Values& windows, const Shape& sizes) {
  const int64_t spatial = std::ssize(windows);
  Expr values = x;
  Expr indices = counting(x.builder(), x.dim(-spatial));
  for (int64_t i = 1; i < spatial; ++i) {
    indices = (indices * sizes[i]).trailing(1) + counting(x.builder(), x.dim(i - spatial));
  }
  indices = indices.expand(x.shape());
  for (int64_t i = spatial - 1; i >= 0; --i) {
    const int64_t axis = x.rank() - spatial + i;
    const Expr taps = values.gather(axis, windows[i]);
    indices = indices.gather(axis, windows[i]).take_along(axis + 1, taps.argmax(axis + 1, true));
    indices = indices.squeeze({axis + 1});
    values = taps.amax({axis + 1});
  }
  return {values, indices};
}

void register_pooling(Registry& registry) {
  add_spatial(registry, "aten::max_pool{}d", {1, 2, 3}, max_pool);
  add_spatial(registry, "aten::max_pool{}d_with_indices", {1, 2, 3}, max_pool_with_indices);
  add_spatial(registry, "aten::avg_pool{}d", {1, 2, 3}, avg_pool);
  add_spatial(registry, "aten::max_unpool{}d", {2, 3}, max_unpool);
  add_spatial(registry, "aten::avg_pool{}d_backward", {2, 3}, avg_pool_backward);
  for (const char* pattern :
       {"aten::max_pool{}d_with_indices_backward", "aten::adaptive_max_pool{}d_backward",
        "aten::fractional_max_pool{}d_backward"}) {
    add_spatial(registry, pattern, {2, 3}, max_pool_backward);
  }
}

}  // namespace symport::nn
