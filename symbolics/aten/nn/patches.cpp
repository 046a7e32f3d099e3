// F.unfold and F.fold.
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/spatial.h"

namespace symport::nn {
namespace {

Operand im2col(Builder& g, const Call& call) {
  const Expr self = argument(g, call, "self");
  const Window window = read_window(call, 2);
  Expr x = with_batch(self, 2).padded_last(to_shape(window.pad_before), to_shape(window.pad_after));
  for (const int64_t i : {1, 0}) {
    const Expr positions = window.positions(g, i, self.dim(i - 2)) + window.pad_before[i];
    x = x.gather(i + 2, positions.transposed());
  }
  const Expr columns = x.permute({0, 1, 2, 4, 3, 5});
  const Shape shape{product(sizes_between(columns, 1, 4)), product(last_sizes(columns, 2))};
  return columns.reshape(joined(sizes_between(self, 0, self.rank() - 3), shape));
}

// Col2Im has no kernel for float64.
Expr summed_patches(const Expr& columns, const Window& window, const Shape& sizes) {
  const Shape places{window.places(0, sizes[0]), window.places(1, sizes[1])};
  const Shape kernel = to_shape(window.kernel);
  const Shape planes{columns.dim(0), floor_div(columns.dim(1), product(kernel))};
  Expr x = columns.reshape(joined(joined(planes, kernel), places)).permute({0, 1, 4, 2, 5, 3});
  for (const int64_t i : {0, 1}) {
    const int64_t before = window.pad_before[i];
    const Expr positions = window.positions(x.builder(), i, sizes[i]).merged(0, 1) + before;
    x = spread_taps(x.merged(i + 2, i + 3), i + 2, {positions},
                    sizes[i] + before + window.pad_after[i])
            .narrow(i + 2, before, sizes[i]);
  }
  return x;
}

Operand col2im(Builder& g, const Call& call) {
  const Expr self = argument(g, call, "self");
  const Window window = read_window(call, 2);
  Shape sizes = call.sizes("output_size");
  sizes.resize(2, sizes.front());
  const Expr x = with_batch(is_floating(self.dtype()) ? self : self.to(DType::Float32), 1);
  const Value image = x.dtype() == DType::Float64
                          ? summed_patches(x, window, sizes)
                          : g.op("Col2Im", {x, g.dims(sizes), g.integers(window.kernel)},
                                 {{"dilations", window.dilation},
                                  {"pads", window.pads()},
                                  {"strides", window.stride}});
  return (self.rank() == 2 ? x.with(image).squeeze({0}) : x.with(image)).to(self.dtype());
}

}  // namespace

void register_patches(Registry& registry) {
  registry.add("aten::im2col", im2col);
  registry.add("aten::col2im", col2im);
}

}  // namespace symport::nn
