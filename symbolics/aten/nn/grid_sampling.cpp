#include "ir/grid_sampling.h"
#include "symbolics/aten/nn/families.h"

namespace symport::nn {
namespace {

GridSampling read_sampling(const Call& call) {
  return {static_cast<GridSampling::Interpolation>(call.integer("interpolation_mode")),
          static_cast<GridSampling::Border>(call.integer("padding_mode")),
          call.flag("align_corners")};
}

Operand grid_sampler(Builder& g, const Call& call) {
  const Value input = call.tensor("input");
  return g.op("GridSample", {input, call.tensor("grid", input.dtype())},
              read_sampling(call).attributes());
}

Operand grid_sampler_backward(Builder& g, const Call& call) {
  const Expr input = argument(g, call, "input");
  const Expr grid = argument(g, call, "grid");
  const Expr x = input.widened();
  const Expr grad = x.like(call.tensor("grad_output")).merged(2, -1).trailing(1);
  const GridTaps taps = GridTaps::of(x, grid, read_sampling(call));

  const Expr by_tap = (taps.read(x) * grad).sum({1});
  Exprs by_coordinate;
  for (const Expr& slope : taps.slopes) by_coordinate.push_back((by_tap * slope).sum({2}, true));
  const Expr by_grid = join(by_coordinate, 2).reshape(grid.shape()).to(grid.dtype());
  if (call.integers("output_mask")[0] == 0) return Operands{{}, by_grid};

  const Value zeros = full(g, x.merged(2, -1).shape(), 0, x.dtype());
  const Expr parts = (grad * taps.weights.unsqueeze({1})).merged(2, 3);
  const Value by_input = g.op("ScatterElements", {zeros, taps.indices(x), parts},
                              {{"axis", 2}, {"reduction", std::string("add")}});
  return Values{x.with(by_input).reshape(x.shape()).to(input.dtype()), by_grid};
}

// [points, spatial + 1]: the normalised coordinates of every pixel, last axis first, and a 1.
Expr base_grid(Builder& g, const Call& call, DType dtype) {
  Shape sizes = call.sizes("size");
  sizes.erase(sizes.begin(), sizes.begin() + 2);
  const Shape column = joined(sizes, {1});
  Values columns;
  for (int64_t i = std::ssize(sizes) - 1; i >= 0; --i) {
    const Dim& size = sizes[i];
    const Expr steps = (counting(g, size, dtype) * 2 - (size - 1)) /
                       (call.flag("align_corners") ? max(size - 1, 1) : size);
    columns.push_back(steps.trailing(std::ssize(sizes) - i).expand(column));
  }
  columns.push_back(full(g, column, 1, dtype));
  return Expr(g, concat(g, columns, -1)).merged(0, -2);
}

Operand affine_grid(Builder& g, const Call& call) {
  const Expr theta = argument(g, call, "theta");
  const Shape size = call.sizes("size");
  const Expr points = matmul(base_grid(g, call, theta.widened().dtype()), theta.transposed());
  return points.split(1, {size.begin() + 2, size.end()}).to(theta.dtype());
}

Operand affine_grid_backward(Builder& g, const Call& call) {
  const Expr grad = argument(g, call, "grad");
  const Expr by_point = grad.widened().merged(1, -2).transposed();
  return matmul(by_point, base_grid(g, call, by_point.dtype())).to(grad.dtype());
}

}  // namespace

void register_grid_sampling(Registry& registry) {
  add_all(registry, {"grid_sampler", "grid_sampler_2d", "grid_sampler_3d"}, grid_sampler);
  add_all(registry, {"grid_sampler_2d_backward", "grid_sampler_3d_backward"},
          grid_sampler_backward);
  registry.add("aten::affine_grid_generator", affine_grid);
  registry.add("aten::affine_grid_generator_backward", affine_grid_backward);
}

}  // namespace symport::nn
