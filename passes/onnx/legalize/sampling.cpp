// Operators that read an image between its pixels.
#include <algorithm>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// Resizing the numbers of the elements moves any type exactly.
Value resize_by_index(const Site& s) {
  const Dim count = product(s[0].shape());
  Values inputs = s.node.inputs();
  inputs[0] = s.counting(count).to(DType::Int32).reshaped(s[0].shape());
  return s[0].reshaped({count}).gathered(0, s.again(inputs)[0]);
}

Values resize(const Site& s) {
  const std::string policy = s.attributes.text("keep_aspect_ratio_policy", "stretch");
  const std::string coordinates = s.attributes.text("coordinate_transformation_mode", "");
  if (!has_kernel(s.node, s[0].dtype(), s.opset)) {
    const bool only_moves =
        s.attributes.text("mode", "nearest") == "nearest" && coordinates != "tf_crop_and_resize";
    return only_moves ? Values{resize_by_index(s)} : Values();
  }
  if (!s.attributes.has("axes") || policy != "stretch" || s.has(1)) return {};
  Ints axes = s.attributes.integers("axes");
  for (int64_t& axis : axes) axis = normalize_axis(axis, s[0].rank());
  const size_t given = s.has(3) ? 3 : 2;
  const Value unchanged =
      given == 3 ? s.g.dims(s[0].shape()) : full(s.g, {s[0].rank()}, 1, DType::Float32);
  Values inputs(given + 1);
  inputs[0] = s[0];
  inputs[given] = s.g.op("ScatterElements", {unchanged, s.g.integers(axes), s[given]});
  return s.again(inputs, s.without({"axes"}));
}

Values affine_grid(const Site& s) {
  const Shape all_sizes = s.g.read_dims(s[1]);
  const Shape sizes(all_sizes.begin() + 2, all_sizes.end());
  const int64_t rank = std::ssize(sizes);
  Ints spatial = all_axes(rank + 1);
  spatial.erase(spatial.begin());
  const auto column = [&](int64_t index) {
    return s[0].gathered(2, s.g.integer(index)).unsqueezed(spatial);
  };
  Formula grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Formula steps = s[0].like(s.counting(sizes[axis])) * 2;
    const Formula line =
        s.flag("align_corners") ? steps / max(sizes[axis] - 1, 1) : (steps + 1) / sizes[axis];
    grid = grid + along_axis(line - 1, 1 + axis, rank + 2) * column(rank - 1 - axis);
  }
  return {grid};
}

// Brings a position into the image as the padding mode says. Mode "zeros" leaves it outside.
Formula brought_inside(const Site& s, const Formula& place, const Dim& size) {
  const std::string mode = s.attributes.text("padding_mode", "zeros");
  if (mode == "zeros") return place;
  Formula x = place;
  if (mode == "reflection") {
    const double edge = s.flag("align_corners") ? 0 : -0.5;
    const Formula span = x.like(s.flag("align_corners") ? max(size - 1, 1) : size);
    const Formula distance = (x - edge)("Abs");
    const Formula phase = distance - (distance / (span * 2))("Floor") * (span * 2);
    x = span - (phase - span)("Abs") + edge;
  }
  return x("Max", 0)("Min", size - 1);
}

struct Taps {
  Formula index, weight;  // the last axis counts the taps
};

Taps grid_taps(const Site& s, const Formula& coordinate, const Dim& size) {
  const std::string mode = s.attributes.text("mode", "linear");
  Formula place = s.flag("align_corners") ? (coordinate + 1) * 0.5 * (size - 1)
                                          : ((coordinate + 1) * size - 1) * 0.5;
  if (mode != "cubic") place = brought_inside(s, place, size);
  const auto offsets = [&](const Reals& steps) {
    return s.g.constant(Tensor::from_reals(place.dtype(), {std::ssize(steps)}, steps));
  };
  Formula pixel = place("Round");
  Formula weight = place.like(1);
  if (mode == "linear") {
    pixel = place("Floor") + offsets({0, 1});
    weight = -(pixel - place)("Abs") + 1;
  } else if (mode == "cubic") {
    pixel = place("Floor") + offsets({-1, 0, 1, 2});
    const Formula d = (pixel - place)("Abs");
    weight = (d > 1).choose((((d - 5) * d + 8) * d - 4) * -0.75, (d * 1.25 - 2.25) * d * d + 1);
    pixel = brought_inside(s, pixel, size);
  }
  const Formula is_inside = (pixel > -0.5)("And", pixel < pixel.like(size) - 0.5);
  return {is_inside.choose(pixel, 0).to(DType::Int64), weight * is_inside};
}

Values grid_sample(const Site& s) {
  const Formula x = s[0];
  const int64_t rank = x.rank() - 2;
  const Dim points = product(Shape(s[1].shape().begin() + 1, s[1].shape().end() - 1));
  const Formula grid = x.like(s[1]).reshaped({x.dim(0), 1, points, rank});
  std::optional<Taps> all;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim& size = x.dim(2 + axis);
    const Taps next = grid_taps(s, grid.gathered(3, s.g.integers({rank - 1 - axis})), size);
    if (!all) {
      all = next;
      continue;
    }
    const Shape merged{x.dim(0), 1, points, all->index.dim(3) * next.index.dim(3)};
    all = {(all->index.unsqueezed({4}) * size + next.index.unsqueezed({3})).reshaped(merged),
           (all->weight.unsqueezed({4}) * next.weight.unsqueezed({3})).reshaped(merged)};
  }
  const Dim taps = all->index.dim(3);
  const Value index = expand(s.g, all->index.reshaped({x.dim(0), 1, points * taps}),
                             {x.dim(0), x.dim(1), points * taps});
  const Value pixels =
      x.reshaped({x.dim(0), x.dim(1), product(Shape(x.shape().begin() + 2, x.shape().end()))});
  const Formula samples = x.with(s.g.op("GatherElements", {pixels, index}, {{"axis", 2}}))
                              .reshaped({x.dim(0), x.dim(1), points, taps});
  return {
      (samples * all->weight).reduced("ReduceSum", {3}, false).reshaped(s.node.output().shape())};
}

// ONNX Runtime pads the centre of a cubic kernel as well as its taps.
bool pads_cubic_kernel(const Site& s) {
  return s.attributes.text("mode", "") == "cubic" &&
         s.attributes.text("padding_mode", "zeros") != "zeros";
}

// How much each pixel along one axis counts in each bin of a region, as [bins, size].
Formula bin_weights(const Site& s, const Formula& box, int64_t corner, int64_t bins,
                    const Dim& size) {
  const bool is_aligned =
      s.attributes.text("coordinate_transformation_mode", "half_pixel") == "half_pixel";
  const Formula edges = box * s.attributes.real("spatial_scale", 1) - (is_aligned ? 0.5 : 0);
  const Formula start = edges.gathered(0, s.g.integer(corner));
  const Formula length = edges.gathered(0, s.g.integer(corner + 2)) - start;
  const Formula bin = (is_aligned ? length : length("Max", 1)) / Dim(bins);
  const int64_t ratio = s.attributes.integer("sampling_ratio", 0);
  const Formula count = ratio > 0 ? box.like(Dim(ratio)) : bin("Ceil")("Max", 0);
  const Formula within = box.with(s.g.op("Range", {box.like(0), count, box.like(1)})) + 0.5;
  const Formula place =
      ((box.like(s.counting(bins)) * bin + start).unsqueezed({1}) + within * bin / count)
          .unsqueezed({2});
  const Formula is_inside = (place < -1)("Or", place > size)("Not");
  const Formula nearness =
      (-(place("Max", 0)("Min", size - 1) - s.counting(size))("Abs") + 1)("Relu");
  return (nearness * is_inside).reduced("ReduceSum", {1}, false) / count("Max", 1);
}

Values refuse_region(const Site& s) {
  if (!lacks_region_kernel(s)) return {};
  unsupported("ONNX Runtime runs it only up to opset {}", kFirstOpsetWithoutRegions - 1);
}

Values roi_align(const Site& s) {
  if (s.attributes.text("mode", "avg") != "avg") return refuse_region(s);
  const int64_t height = s.attributes.integer("output_height", 1);
  const int64_t width = s.attributes.integer("output_width", 1);
  const auto pool = [&](Value index, const Values&) -> Builder::Iteration {
    const Formula box = s[1].gathered(0, index);
    const Formula image = s[0].gathered(0, s[2].gathered(0, index));
    const Formula rows = bin_weights(s, box, 1, height, image.dim(1))("MatMul", image);
    const Value columns = swap_axes(s.g, bin_weights(s, box, 0, width, image.dim(2)), 0, 1);
    return {{}, {}, {rows("MatMul", columns)}};
  };
  return {stack_regions(s, pool)};
}

}  // namespace

void add_sampling(Compositions& all) {
  // ONNX Runtime puts the only pixel of an axis at 1, not at -1.
  all["AffineGrid"] = {affine_grid, [](const Site& s) { return s.flag("align_corners"); }};
  all["GridSample"] = {grid_sample, pads_cubic_kernel};
  all["Resize"] = {resize};
  all["RoiAlign"] = {roi_align, lacks_region_kernel};
}

}  // namespace symport::legal
