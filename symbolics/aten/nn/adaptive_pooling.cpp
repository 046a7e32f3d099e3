// Pooling to a given output size.
#include <numeric>

#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/pooling.h"

namespace symport::nn {
namespace {

Shape output_sizes(const Call& call, int64_t spatial) {
  const Shape sizes = call.sizes("output_size");
  return sizes.size() == 1 ? Shape(spatial, sizes.front()) : sizes;
}

// Bin i holds the elements from floor(i * size / count) up to ceil((i + 1) * size / count).
struct Bins {
  Expr positions;  // [count, widest]; a narrower bin repeats its last element
  Expr is_new;     // false for those repeats
  Expr widths;     // [count, 1]
};

Bins bins_of(Builder& g, const Dim& size, const Dim& count) {
  const Dim divisor = max(count, 1);
  Dim widest = ceil_div(size, divisor) + 1;
  if (size.is_constant() && count.is_constant() && count != 0) {
    widest = ceil_div(size + count - std::gcd(size.constant_term(), count.constant_term()), count);
  }
  const Expr scaled = counting(g, count).trailing(1) * size;
  const Expr start = scaled / divisor;
  const Expr end = (scaled + (size + count - 1)) / divisor;
  const Expr positions = start + counting(g, widest);
  return {minimum(positions, end - 1), positions < end, end - start};
}

// The size of the windows, if they tile the input.
std::optional<Ints> even_kernel(const Shape& sizes, const Shape& counts) {
  Ints kernel;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (counts[i] == 0) return std::nullopt;
    const Dim width = sizes[i] == counts[i] ? 1 : floor_div(sizes[i], counts[i]);
    if (!width.is_constant() || width == 0 || width * counts[i] != sizes[i]) return std::nullopt;
    kernel.push_back(width.constant_term());
  }
  return kernel;
}

Expr average_along(const Expr& x, int64_t axis, const Dim& count) {
  if (x.dim(axis) == count) return x;
  if (count == 1) return x.mean({axis}, true);
  const Bins bins = bins_of(x.builder(), x.dim(axis), count);
  const int64_t inner = x.rank() - 1 - axis;
  const Expr taps = where(bins.is_new.trailing(inner), x.gather(axis, bins.positions), 0);
  return taps.sum({axis + 1}) / bins.widths.squeeze({1}).trailing(inner);
}

Operand adaptive_avg_pool(Builder& g, const Call& call, int64_t spatial) {
  const Expr self = argument(g, call, "self");
  const Shape sizes = last_sizes(self, spatial);
  const Shape counts = output_sizes(call, spatial);
  if (sizes == counts) return self;
  if (self.dtype() != DType::Float64) {
    if (counts == Shape(spatial, 1)) {
      return batched_like(with_batch(self, spatial).apply("GlobalAveragePool"), self);
    }
    if (const std::optional<Ints> kernel = even_kernel(sizes, counts)) {
      const Attributes tiles{{"kernel_shape", *kernel}, {"strides", *kernel}};
      return batched_like(with_batch(self, spatial).apply("AveragePool", tiles), self);
    }
  }
  Expr x = self.widened();
  for (int64_t i = 0; i < spatial; ++i) x = average_along(x, x.rank() - spatial + i, counts[i]);
  return x.to(self.dtype());
}

Operand adaptive_avg_pool_backward(Builder& g, const Call& call, int64_t spatial) {
  const Value self = call.tensor("self");
  Expr x = argument(g, call, "grad_output").widened();
  for (int64_t axis = -spatial; axis < 0; ++axis) {
    const Bins bins = bins_of(g, self.dim(axis), x.dim(axis));
    x = spread_taps(x, axis, {bins.positions, x.like(bins.is_new) / bins.widths}, self.dim(axis));
  }
  return x.to(self.dtype());
}

Operand adaptive_max_pool(Builder& g, const Call& call, int64_t spatial) {
  const Expr self = argument(g, call, "self");
  const Shape sizes = last_sizes(self, spatial);
  const Shape counts = output_sizes(call, spatial);
  if (counts == Shape(spatial, 1)) {
    return Values{self.amax(axes_between(-spatial, 0), true),
                  self.merged(-spatial, -1).argmax(-1).trailing(spatial)};
  }
  Values windows;
  for (int64_t i = 0; i < spatial; ++i)
    windows.push_back(bins_of(g, sizes[i], counts[i]).positions);
  const auto [values, indices] = maxima_in_windows(self, windows, sizes);
  return Values{values, indices};
}

// [batch, channels, count]: where each window starts, for a sample in [0, 1) for each channel.
Expr fractional_starts(const Expr& sample, const Dim& size, int64_t kernel, const Dim& count) {
  const Expr place = counting(sample.builder(), count);
  const Expr step = sample.like(size - kernel) / max(count - 1, 1);
  const Expr start = ((sample.like(place) + sample) * step).to(DType::Int64) - (sample * step);
  return where(place < count - 1, start, size - kernel);
}

Operand fractional_max_pool(Builder& g, const Call& call, int64_t spatial) {
  const Expr self = argument(g, call, "self");
  const Expr x = with_batch(self, spatial);
  const Expr samples = argument(g, call, "random_samples").narrow(0, 0, x.dim(0));
  const Ints kernel = per_axis(call, "kernel_size", spatial, {});
  const Shape counts = output_sizes(call, spatial);

  // The windows differ by channel, so all their taps are read through one flat index.
  const Shape planes = sizes_between(x, 0, 2);
  Expr flat = filled(g, joined(planes, {1, 1}), 0, DType::Int64);
  for (int64_t i = 0; i < spatial; ++i) {
    // The samples of the 2-d operator are in the order width, height.
    const Expr sample = samples.narrow(2, spatial == 2 ? 1 - i : i, 1);
    const Expr starts = fractional_starts(sample, x.dim(i + 2), kernel[i], counts[i]);
    const Expr along = (starts.trailing(1) + counting(g, kernel[i])).unsqueeze({2, 4});
    flat = (flat.unsqueeze({3, 5}) * x.dim(i + 2) + along).merged(4, 5).merged(2, 3);
  }
  const Expr taps = x.merged(2, -1).take_along(2, flat.merged(2, 3)).reshape(flat.shape());
  const Shape shape = with_last_sizes(self, counts);
  return Values{taps.amax({3}).reshape(shape),
                flat.take_along(3, taps.argmax(3, true)).reshape(shape)};
}

}  // namespace

void register_adaptive_pooling(Registry& registry) {
  add_spatial(registry, "aten::adaptive_avg_pool{}d", {1, 2, 3}, adaptive_avg_pool);
  add_spatial(registry, "aten::_adaptive_avg_pool{}d", {2, 3}, adaptive_avg_pool);
  add_spatial(registry, "aten::_adaptive_avg_pool{}d_backward", {2, 3}, adaptive_avg_pool_backward);
  add_spatial(registry, "aten::adaptive_max_pool{}d", {1, 2, 3}, adaptive_max_pool);
  add_spatial(registry, "aten::fractional_max_pool{}d", {2, 3}, fractional_max_pool);
}

}  // namespace symport::nn
