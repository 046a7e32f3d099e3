#include <array>

#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/resampling.h"

namespace symport::nn {
namespace {

// Numbered as in the arguments.
enum class Interpolation : uint8_t { Linear, Nearest, Cubic };
enum class Border : uint8_t { Zeros, Clamp, Reflect };

struct Sampling {
  Interpolation interpolation;
  Border border;
  bool align_corners;
};

Sampling read_sampling(const Call& call) {
  return {static_cast<Interpolation>(call.integer("interpolation_mode")),
          static_cast<Border>(call.integer("padding_mode")), call.flag("align_corners")};
}

// A function of a grid coordinate, with its derivative.
struct Curve {
  Expr value, slope;
};

Curve within_border(Curve x, const Dim& size, const Sampling& how) {
  if (how.border == Border::Zeros) return x;
  if (how.border == Border::Reflect) {
    const double low = how.align_corners ? 0 : -0.5;
    const Expr period = x.value.like(max(how.align_corners ? size - 1 : size, 1) * 2);
    const Expr shifted = x.value - low;
    const Expr offset = shifted - (shifted / period).apply("Round") * period;
    x = {offset.abs() + low, x.slope * offset.apply("Sign")};
  }
  const Expr is_inside = (x.value > 0) & (x.value < size - 1);
  return {x.value.at_least(0).at_most(size - 1), x.slope * is_inside};
}

// For [batch, points] coordinates along one axis, each is [batch, points, taps].
struct AxisTaps {
  Expr positions;
  Curve weights;
};

AxisTaps taps_along(const Expr& coordinate, const Dim& size, const Sampling& how) {
  Builder& g = coordinate.builder();
  const Expr half = coordinate.like(how.align_corners ? size - 1 : size) / 2;
  const Expr pixel = (coordinate.trailing(1) + 1) * half;
  Curve x{how.align_corners ? pixel : pixel - 0.5, half};
  // A cubic kernel stays where it is, and each of its taps is brought inside.
  if (how.interpolation != Interpolation::Cubic) x = within_border(x, size, how);

  Expr taps = x.value.apply("Round");
  Curve weights{x.value.like(1), x.value.like(0)};
  if (how.interpolation == Interpolation::Linear) {
    taps = x.value.floor() + g.integers({0, 1});
    weights = {1 - (taps - x.value).abs(), x.slope * g.integers({-1, 1})};
  } else if (how.interpolation == Interpolation::Cubic) {
    constexpr double kA = kCubicSharpness;
    taps = x.value.floor() + g.integers({-1, 0, 1, 2});
    const Expr d = (taps - x.value).abs();
    const Expr slope =
        (d < 1).where((d * (3 * kA + 6) - (2 * kA + 6)) * d, ((d * 3 - 10) * d + 8) * kA);
    weights = {cubic_kernel(d, kA), slope * x.slope * g.integers({1, 1, -1, -1})};
    taps = within_border({taps, half}, size, how).value;
  }
  const Expr is_inside = (taps >= 0) & (taps < size);
  return {is_inside.where(taps, 0).to(DType::Int64),
          {weights.value * is_inside, weights.slope * is_inside}};
}

// Every combination of one tap from each axis, as [batch, points, taps].
struct GridTaps {
  Expr positions;  // in the flattened spatial axes
  Expr weights;
  std::vector<Expr> slopes;  // of the weights, by each coordinate of the grid
};

GridTaps grid_taps(const Expr& x, const Expr& grid, const Sampling& how) {
  const Expr points = x.like(grid).merged(1, -2);
  const int64_t spatial = x.rank() - 2;
  const AxisTaps first = taps_along(points.select(2, spatial - 1), x.dim(2), how);
  GridTaps all{first.positions, first.weights.value, {first.weights.slope}};
  const auto outer = [](const Expr& a, const Expr& b) {
    return (a.trailing(1) * b.unsqueeze({2})).merged(2, 3);
  };
  for (int64_t i = 1; i < spatial; ++i) {
    const AxisTaps next = taps_along(points.select(2, spatial - 1 - i), x.dim(i + 2), how);
    all.positions =
        (all.positions.trailing(1) * x.dim(i + 2) + next.positions.unsqueeze({2})).merged(2, 3);
    for (Expr& slope : all.slopes) slope = outer(slope, next.weights.value);
    all.slopes.insert(all.slopes.begin(), outer(all.weights, next.weights.slope));
    all.weights = outer(all.weights, next.weights.value);
  }
  return all;
}

// [batch, channels, points * taps].
Expr for_each_channel(const Expr& positions, Value x) {
  const Expr flat = positions.merged(1, 2);
  return flat.unsqueeze({1}).expand({x.dim(0), x.dim(1), flat.dim(1)});
}

// [batch, channels, points, taps].
Expr read_taps(const Expr& x, const Expr& positions) {
  return x.merged(2, -1)
      .take_along(2, for_each_channel(positions, x))
      .split(2, last_sizes(positions, 2));
}

Operand grid_sampler(Builder& g, const Call& call) {
  const Expr input = argument(g, call, "input");
  const Expr grid = argument(g, call, "grid");
  const Sampling how = read_sampling(call);
  // GridSample moves a cubic kernel's centre inside the border, which PyTorch does not.
  if (how.interpolation == Interpolation::Cubic && how.border != Border::Zeros) {
    const Expr x = input.widened();
    const GridTaps taps = grid_taps(x, grid, how);
    const Expr samples = (read_taps(x, taps.positions) * taps.weights.unsqueeze({1})).sum({3});
    return samples.split(2, sizes_between(grid, 1, grid.rank() - 1)).to(input.dtype());
  }
  const std::array<std::string, 3> modes{"linear", "nearest", "cubic"};
  const std::array<std::string, 3> borders{"zeros", "border", "reflection"};
  return g.op("GridSample", {input, input.like(grid)},
              {{"mode", modes.at(static_cast<size_t>(how.interpolation))},
               {"padding_mode", borders.at(static_cast<size_t>(how.border))},
               {"align_corners", how.align_corners}});
}

Operand grid_sampler_backward(Builder& g, const Call& call) {
  const Expr input = argument(g, call, "input");
  const Expr grid = argument(g, call, "grid");
  const Expr x = input.widened();
  const Expr grad = x.like(call.tensor("grad_output")).merged(2, -1).trailing(1);
  const GridTaps taps = grid_taps(x, grid, read_sampling(call));

  const Expr by_tap = (read_taps(x, taps.positions) * grad).sum({1});
  Values by_coordinate;
  for (const Expr& slope : taps.slopes) by_coordinate.push_back((by_tap * slope).sum({2}, true));
  const Expr by_grid = x.with(concat(g, by_coordinate, 2)).reshape(grid.shape()).to(grid.dtype());
  if (call.integers("output_mask")[0] == 0) return Operands{{}, by_grid};

  const Value zeros = full(g, x.merged(2, -1).shape(), 0, x.dtype());
  const Expr parts = (grad * taps.weights.unsqueeze({1})).merged(2, 3);
  const Value by_input =
      g.op("ScatterElements", {zeros, for_each_channel(taps.positions, x), parts},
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
  const Expr points = base_grid(g, call, theta.widened().dtype()).matmul(theta.transposed());
  return points.split(1, {size.begin() + 2, size.end()}).to(theta.dtype());
}

Operand affine_grid_backward(Builder& g, const Call& call) {
  const Expr grad = argument(g, call, "grad");
  const Expr by_point = grad.widened().merged(1, -2).transposed();
  return by_point.matmul(base_grid(g, call, by_point.dtype())).to(grad.dtype());
}

}  // namespace

void register_grid_sampling(Registry& registry) {
  registry.add("aten::grid_sampler", grid_sampler);
  registry.add("aten::grid_sampler_2d", grid_sampler);
  registry.add("aten::grid_sampler_3d", grid_sampler);
  registry.add("aten::grid_sampler_2d_backward", grid_sampler_backward);
  registry.add("aten::grid_sampler_3d_backward", grid_sampler_backward);
  registry.add("aten::affine_grid_generator", affine_grid);
  registry.add("aten::affine_grid_generator_backward", affine_grid_backward);
}

}  // namespace symport::nn
