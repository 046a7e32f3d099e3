// Operators of detection models that old opsets lack, or that ONNX Runtime has dropped.

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// Samples the input under each tap, and then mixes the samples with a 1 by 1 convolution.
Values deform_conv(const Site& s) {
  const Expr x = s[0];
  if (x.rank() != 4) return {};
  const Expr weight = s[1];
  const int64_t groups = s.attributes.integer("offset_group", 1);
  const Dim images = x.dim(0) * groups;
  const Shape places{s[2].dim(2), s[2].dim(3)};
  const Expr shifts = s[2].reshape({images, weight.dim(2), weight.dim(3), 2, places[0], places[1]});
  const Dim taps = weight.dim(2) * weight.dim(3);
  const auto coordinate = [&](int64_t axis) {
    const Expr tap =
        s.counting(weight.dim(2 + axis)) * s.attributes.integers("dilations", {1, 1}).at(axis);
    const Expr place =
        s.counting(places[axis]) * s.attributes.integers("strides", {1, 1}).at(axis) -
        s.attributes.integers("pads", {0, 0}).at(axis);
    const Expr pixel = shifts.select(3, axis) + (tap.along(1 + axis, 5) + place.along(3 + axis, 5));
    return ((pixel * 2 + 1) / x.dim(2 + axis) - 1).reshape({images, taps, product(places), 1});
  };
  const Value grid = concat(s.g, {coordinate(1), coordinate(0)}, 3);
  const Value grouped = x.reshape({images, floor_div(x.dim(1), groups), x.dim(2), x.dim(3)});
  Expr samples = x.with(s.g.op("GridSample", {grouped, grid}));
  if (s.has(4)) samples = samples * s[4].reshape({images, 1, taps, product(places)});
  return {s.g.op("Conv",
                 {samples.reshape({x.dim(0), x.dim(1) * taps, places[0], places[1]}),
                  weight.reshape({weight.dim(0), weight.dim(1) * taps, 1, 1}), s[3]},
                 {{"group", s.attributes.integer("group", 1)}})};
}

// Which pixels along one axis lie in each bin of a region, as [bins, size].
Expr bin_members(const Site& s, const Expr& region, int64_t axis) {
  const auto corner = [&](int64_t column) {
    return round_away(region.select(0, column) * s.attributes.real("spatial_scale", 1));
  };
  const int64_t bins = s.attributes.integers("pooled_shape").at(axis);
  const Expr start = corner(2 - axis);
  const Expr step = maximum(corner(4 - axis) - start + 1, 1) / bins;
  const Expr bin = region.like(s.counting(bins)).trailing(1);
  const Expr pixel = region.like(s.counting(s[0].dim(2 + axis))) - start;
  return !(pixel < floor(bin * step)) && pixel < ceil((bin + 1) * step);
}

Values max_roi_pool(const Site& s) {
  constexpr double kNothing = -kInfinity;
  const auto pool = [&](Value index) {
    const Expr region = s[1].gather(0, index);
    const Expr image = s[0].gather(0, region.select(0, 0).to(DType::Int64));
    const Expr by_row = where(bin_members(s, region, 1), image.unsqueeze({2}), kNothing).amax({3});
    const Expr by_bin =
        where(bin_members(s, region, 0).unsqueeze({2}), by_row.unsqueeze({1}), kNothing).amax({2});
    return where(by_bin > kNothing, by_bin, 0);
  };
  return {stack_loop(s.g, s.node.output().shape(), pool)};
}

}  // namespace

bool lacks_region_kernel(const Site& s) { return s.opset >= kFirstOpsetWithoutRegions; }

void add_detection(Compositions& all) {
  all["DeformConv"] = {deform_conv};
  all["MaxRoiPool"] = {max_roi_pool, lacks_region_kernel};
}

}  // namespace symport::legal
