#include "ir/grid_sampling.h"

#include <algorithm>
#include <array>

#include "ir/formulas.h"

namespace symport {
namespace {

using Interpolation = GridSampling::Interpolation;
using Border = GridSampling::Border;
using Names = std::array<std::string_view, 3>;

constexpr Names kInterpolations{"linear", "nearest", "cubic"};
constexpr Names kBorders{"zeros", "border", "reflection"};

template <typename Choice>
Choice chosen(const Attributes& attributes, std::string_view attribute, const Names& names) {
  const std::string name = attributes.text(attribute, std::string(names.front()));
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) unsupported("GridSample has no {} '{}'", attribute, name);
  return static_cast<Choice>(found - names.begin());
}

// A function of a grid coordinate, with its derivative.
struct Curve {
  Expr value, slope;
};

Curve within_border(Curve x, const Dim& size, const GridSampling& how) {
  if (how.border == Border::Zeros) return x;
  if (how.border == Border::Reflect) {
    const Expr period = x.value.like(max(how.align_corners ? size - 1 : size, 1) * 2);
    const Expr shifted = how.align_corners ? x.value : x.value + 0.5;
    const Expr offset = shifted - round(shifted / period) * period;
    x = {how.align_corners ? abs(offset) : abs(offset) - 0.5, x.slope * offset.apply("Sign")};
  }
  const Expr is_inside = x.value > 0 && x.value < size - 1;
  return {minimum(maximum(x.value, 0), size - 1), x.slope * is_inside};
}

// For [batch, points, 1] coordinates along one axis, each is [batch, points, taps].
struct AxisTaps {
  Expr positions;
  Curve weights;
};

AxisTaps taps_along(Expr coordinate, const Dim& size, const GridSampling& how) {
  const Expr half = coordinate.like(how.align_corners ? size - 1 : size) / 2;
  const Expr pixel = (coordinate + 1) * half;
  Curve x{how.align_corners ? pixel : pixel - 0.5, half};
  // A cubic kernel stays where it is, and each of its taps is brought inside.
  if (how.interpolation != Interpolation::Cubic) x = within_border(x, size, how);

  Expr taps = round(x.value);
  Curve weights{x.value.like(1), x.value.like(0)};
  if (how.interpolation == Interpolation::Linear) {
    taps = floor(x.value) + pixel.vector_like({0, 1});
    weights = {1 - abs(taps - x.value), x.slope * pixel.vector_like({-1, 1})};
  } else if (how.interpolation == Interpolation::Cubic) {
    constexpr double kA = kCubicSharpness;
    taps = floor(x.value) + pixel.vector_like({-1, 0, 1, 2});
    const Expr d = abs(taps - x.value);
    const Expr slope =
        where(d < 1, (d * (3 * kA + 6) - (2 * kA + 6)) * d, ((d * 3 - 10) * d + 8) * kA);
    weights = {cubic_kernel(d, kA), slope * x.slope * pixel.vector_like({1, 1, -1, -1})};
    taps = within_border({taps, half}, size, how).value;
  }
  const Expr is_inside = taps > -1 && taps < size;
  const bool is_brought_inside =
      how.interpolation == Interpolation::Cubic && how.border != Border::Zeros;
  if (!is_brought_inside) weights = {weights.value * is_inside, weights.slope * is_inside};
  return {where(is_inside, taps, 0).to(DType::Int64), weights};
}

}  // namespace

GridSampling GridSampling::of(const Attributes& attributes) {
  return {chosen<Interpolation>(attributes, "mode", kInterpolations),
          chosen<Border>(attributes, "padding_mode", kBorders),
          attributes.integer("align_corners", 0) != 0};
}

Attributes GridSampling::attributes() const {
  return {{"mode", std::string(kInterpolations.at(static_cast<size_t>(interpolation)))},
          {"padding_mode", std::string(kBorders.at(static_cast<size_t>(border)))},
          {"align_corners", align_corners}};
}

GridTaps GridTaps::of(Expr x, Expr grid, const GridSampling& how) {
  const Expr points = x.like(grid).merged(1, -2);
  const int64_t spatial = x.rank() - 2;
  const auto along = [&](int64_t axis) {
    const Value coordinate = x.builder().integers({spatial - 1 - axis});
    return taps_along(points.gather(2, coordinate), x.dim(axis + 2), how);
  };
  const auto outer = [](Expr a, Expr b) { return (a.trailing(1) * b.unsqueeze({2})).merged(2, 3); };
  const AxisTaps first = along(0);
  GridTaps all{first.positions, first.weights.value, {first.weights.slope}};
  for (int64_t i = 1; i < spatial; ++i) {
    const AxisTaps next = along(i);
    all.positions =
        (all.positions.trailing(1) * x.dim(i + 2) + next.positions.unsqueeze({2})).merged(2, 3);
    for (Expr& slope : all.slopes) slope = outer(slope, next.weights.value);
    all.slopes.insert(all.slopes.begin(), outer(all.weights, next.weights.slope));
    all.weights = outer(all.weights, next.weights.value);
  }
  return all;
}

Expr GridTaps::indices(Value x) const {
  const Dim count = product(last_sizes(positions, 2));
  return positions.reshape({x.dim(0), 1, count}).expand({x.dim(0), x.dim(1), count});
}

Expr GridTaps::read(Expr x) const {
  return x.merged(2, -1).take_along(2, indices(x)).split(2, last_sizes(positions, 2));
}

}  // namespace symport
