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

Operand col2im(Builder& g, const Call& call) {
  const Expr self = argument(g, call, "self");
  const Window window = read_window(call, 2);
  Shape sizes = call.sizes("output_size");
  sizes.resize(2, sizes.front());
  const Expr x = with_batch(is_floating(self.dtype()) ? self : self.to(DType::Float32), 1);
  const Value image =
      g.op("Col2Im", {x, g.dims(sizes), g.integers(window.kernel)},
           {{"dilations", window.dilation}, {"pads", window.pads()}, {"strides", window.stride}});
  return (self.rank() == 2 ? x.with(image).squeeze({0}) : x.with(image)).to(self.dtype());
}

}  // namespace

void register_patches(Registry& registry) {
  registry.add("aten::im2col", im2col);
  registry.add("aten::col2im", col2im);
}

}  // namespace symport::nn
