// Operators that read an image between its pixels.

#include "ir/grid_sampling.h"
#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// Resizing the numbers of the elements moves any type exactly.
Value resize_by_index(const Site& s) {
  const Dim count = product(s[0].shape());
  Values inputs = s.node.inputs();
  inputs[0] = s.counting(count).to(DType::Int32).reshape(s[0].shape());
  return s[0].reshape({count}).gather(0, s.again(inputs)[0]);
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
  const Ints spatial = axes_between(1, rank + 1);
  const auto column = [&](int64_t index) { return s[0].select(2, index).unsqueeze(spatial); };
  Expr grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Expr steps = s[0].like(s.counting(sizes[axis])) * 2;
    const Expr line =
        s.flag("align_corners") ? steps / max(sizes[axis] - 1, 1) : (steps + 1) / sizes[axis];
    grid = grid + (line - 1).along(1 + axis, rank + 2) * column(rank - 1 - axis);
  }
  return {grid};
}

Values grid_sample(const Site& s) {
  const Expr x = is_floating(s[0].dtype()) ? s[0].widened() : s[0].to(DType::Float64);
  const GridTaps taps = GridTaps::of(x, s[1], GridSampling::of(s.attributes));
  const Expr samples = (taps.read(x) * taps.weights.unsqueeze({1})).sum({3});
  return {samples.reshape(s.node.output().shape()).to(s[0].dtype())};
}

// ONNX Runtime pads the centre of a cubic kernel as well as its taps.
bool pads_cubic_kernel(const Site& s) {
  return s.attributes.text("mode", "") == "cubic" &&
         s.attributes.text("padding_mode", "zeros") != "zeros";
}

// How much each pixel along one axis counts in each bin of a region, as [bins, size].
Expr bin_weights(const Site& s, const Expr& box, int64_t corner, int64_t bins, const Dim& size) {
  const bool is_aligned =
      s.attributes.text("coordinate_transformation_mode", "half_pixel") == "half_pixel";
  const Expr edges = box * s.attributes.real("spatial_scale", 1) - (is_aligned ? 0.5 : 0);
  const Expr start = edges.select(0, corner);
  const Expr length = edges.select(0, corner + 2) - start;
  const Expr bin = (is_aligned ? length : maximum(length, 1)) / bins;
  const int64_t ratio = s.attributes.integer("sampling_ratio", 0);
  const Expr count = ratio > 0 ? box.like(ratio) : maximum(ceil(bin), 0);
  const Expr within = box.with(s.g.op("Range", {box.like(0), count, box.like(1)})) + 0.5;
  const Expr place =
      ((box.like(s.counting(bins)) * bin + start).unsqueeze({1}) + within * bin / count)
          .unsqueeze({2});
  const Expr is_inside = !(place < -1 || place > size);
  const Expr nearness =
      (1 - abs(minimum(maximum(place, 0), size - 1) - s.counting(size))).apply("Relu");
  return (nearness * is_inside).sum({1}) / maximum(count, 1);
}

Values refuse_region(const Site& s) {
  if (!lacks_region_kernel(s)) return {};
  unsupported("ONNX Runtime runs it only up to opset {}", kFirstOpsetWithoutRegions - 1);
}

Values roi_align(const Site& s) {
  if (s.attributes.text("mode", "avg") != "avg") return refuse_region(s);
  const int64_t height = s.attributes.integer("output_height", 1);
  const int64_t width = s.attributes.integer("output_width", 1);
  const auto pool = [&](Value index) {
    const Expr box = s[1].gather(0, index);
    const Expr image = s[0].gather(0, s[2].gather(0, index));
    const Expr rows = matmul(bin_weights(s, box, 1, height, image.dim(1)), image);
    return matmul(rows, bin_weights(s, box, 0, width, image.dim(2)).transposed());
  };
  return {stack_loop(s.g, s.node.output().shape(), pool)};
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
