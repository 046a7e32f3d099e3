// Operators of detection models that old opsets lack, or that ONNX Runtime has dropped.
#include <limits>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// Samples the input under each tap, and then mixes the samples with a 1 by 1 convolution.
Values deform_conv(const Site& s) {
  const Formula x = s[0];
  if (x.rank() != 4) return {};
  const Formula weight = s[1];
  const int64_t groups = s.attributes.integer("offset_group", 1);
  const Dim images = x.dim(0) * groups;
  const Shape places{s[2].dim(2), s[2].dim(3)};
  const Formula shifts =
      s[2].reshaped({images, weight.dim(2), weight.dim(3), 2, places[0], places[1]});
  const Dim taps = weight.dim(2) * weight.dim(3);
  const auto coordinate = [&](int64_t axis) {
    const Formula tap =
        s.counting(weight.dim(2 + axis)) * Dim(s.attributes.integers("dilations", {1, 1})[axis]);
    const Formula place =
        s.counting(places[axis]) * Dim(s.attributes.integers("strides", {1, 1})[axis]) -
        Dim(s.attributes.integers("pads", {0, 0})[axis]);
    const Formula pixel = shifts.gathered(3, s.g.integer(axis)) +
                          (along_axis(tap, 1 + axis, 5) + along_axis(place, 3 + axis, 5));
    return ((pixel * 2 + 1) / x.dim(2 + axis) - 1).reshaped({images, taps, product(places), 1});
  };
  const Value grid = concat(s.g, {coordinate(1), coordinate(0)}, 3);
  const Value grouped = x.reshaped({images, floor_div(x.dim(1), groups), x.dim(2), x.dim(3)});
  Formula samples = x.with(s.g.op("GridSample", {grouped, grid}));
  if (s.has(4)) samples = samples * s[4].reshaped({images, 1, taps, product(places)});
  return {s.g.op("Conv",
                 {samples.reshaped({x.dim(0), x.dim(1) * taps, places[0], places[1]}),
                  weight.reshaped({weight.dim(0), weight.dim(1) * taps, 1, 1}), s[3]},
                 {{"group", s.attributes.integer("group", 1)}})};
}

// Which pixels along one axis lie in each bin of a region, as [bins, size].
Formula bin_members(const Site& s, const Formula& region, int64_t axis) {
  const auto corner = [&](int64_t column) {
    const Formula exact =
        region.gathered(0, s.g.integer(column)) * s.attributes.real("spatial_scale", 1);
    const Formula whole = exact("Abs")("Floor");
    return exact("Sign") * (whole + (exact("Abs") - whole < 0.5)("Not"));
  };
  const int64_t bins = s.attributes.integers("pooled_shape").at(axis);
  const Formula start = corner(2 - axis);
  const Formula step = (corner(4 - axis) - start + 1)("Max", 1) / Dim(bins);
  const Formula bin = region.like(s.counting(bins)).unsqueezed({1});
  const Formula pixel = region.like(s.counting(s[0].dim(2 + axis))) - start;
  return (pixel < (bin * step)("Floor"))("Not")("And", pixel < ((bin + 1) * step)("Ceil"));
}

Values max_roi_pool(const Site& s) {
  constexpr double kNothing = -std::numeric_limits<double>::infinity();
  const auto pool = [&](Value index, const Values&) -> Builder::Iteration {
    const Formula region = s[1].gathered(0, index);
    const Formula image = s[0].gathered(0, region.gathered(0, s.g.integer(0)).to(DType::Int64));
    const Formula by_row = bin_members(s, region, 1)
                               .choose(image.unsqueezed({2}), kNothing)
                               .reduced("ReduceMax", {3}, false);
    const Formula by_bin = bin_members(s, region, 0)
                               .unsqueezed({2})
                               .choose(by_row.unsqueezed({1}), kNothing)
                               .reduced("ReduceMax", {2}, false);
    return {{}, {}, {(by_bin > kNothing).choose(by_bin, 0)}};
  };
  return {stack_regions(s, pool)};
}

}  // namespace

Value stack_regions(const Site& s, const Builder::LoopBody& pool) {
  const Value stacked = s.g.loop(s.g.dim(s[1].dim(0)), {}, {}, pool)[0];
  // A loop that never runs cannot know the shape of what it would have stacked.
  return s.g.op("Reshape", {stacked, s.g.dims(s.node.output().shape())}, {{"allowzero", 1}});
}

bool lacks_region_kernel(const Site& s) { return s.opset >= kFirstOpsetWithoutRegions; }

void add_detection(Compositions& all) {
  all["DeformConv"] = {deform_conv};
  all["MaxRoiPool"] = {max_roi_pool, lacks_region_kernel};
}

}  // namespace symport::legal
