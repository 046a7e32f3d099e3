// Resampling of images, and regions of interest.
#include <algorithm>
#include <cmath>

#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

Types infer_depth_to_space(const Node& node, DimTable&) {
  const Shape& x = shape_of_rank(node, 0, 4);
  const int64_t block = node.attributes.integer("blocksize");
  return {
      {node.input(0).dtype(), {x[0], floor_div(x[1], block * block), x[2] * block, x[3] * block}}};
}

Types infer_space_to_depth(const Node& node, DimTable&) {
  const Shape& x = shape_of_rank(node, 0, 4);
  const int64_t block = node.attributes.integer("blocksize");
  return {{node.input(0).dtype(),
           {x[0], x[1] * block * block, floor_div(x[2], block), floor_div(x[3], block)}}};
}

// Runtimes multiply in float32, which is exact only for a scale of few binary digits.
Dim scaled(const Dim& size, double scale, DimTable& dims) {
  if (const std::optional<int64_t> known = size.constant()) {
    return static_cast<int64_t>(static_cast<float>(scale) * static_cast<float>(*known));
  }
  constexpr int64_t kDenominator = 64;
  const double numerator = scale * kDenominator;
  if (numerator != std::floor(numerator)) return dims.fresh();
  return floor_div(size * static_cast<int64_t>(numerator), kDenominator);
}

Shape resized_axes(const Node& node, const Shape& old, DimTable& dims) {
  const int64_t count = std::ssize(old);
  if (node.input(3)) {
    const bool is_exact = node.attributes.text("keep_aspect_ratio_policy", "stretch") == "stretch";
    return is_exact ? sizes_in(node, 3, count, dims) : fresh_shape(count, dims);
  }
  const Tensor* scales = node.input(2).constant();
  if (!scales ||
      node.attributes.text("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
    return fresh_shape(count, dims);
  }
  if (scales->count() != count) reject(node, "each axis needs one scale");
  Shape sizes;
  for (const double scale : scales->reals()) {
    sizes.push_back(scaled(old[sizes.size()], scale, dims));
  }
  return sizes;
}

Types infer_resize(const Node& node, DimTable& dims) {
  const Value x = node.input(0);
  const Ints axes = node.attributes.integers("axes", all_axes(x.rank()));
  Shape old;
  for (const int64_t axis : axes) old.push_back(x.dim(axis));
  const Shape sizes = resized_axes(node, old, dims);
  Type type = x.type();
  for (size_t i = 0; i < axes.size(); ++i) type.shape[normalize_axis(axes[i], x.rank())] = sizes[i];
  return {type};
}

Types infer_grid_sample(const Node& node, DimTable&) {
  const Value x = node.input(0);
  const Shape& grid = shape_of_rank(node, 1, x.rank());
  const Shape front{same_size(node, x.dim(0), grid.at(0)), x.dim(1)};
  return {{x.dtype(), joined(front, part_of(grid, 1, x.rank() - 1))}};
}

Types infer_affine_grid(const Node& node, DimTable& dims) {
  const Shape& theta = shape_of_rank(node, 0, 3);
  const std::optional<Shape> size = sizes_in(node.input(1), dims);
  if (!size) return {Type::unknown(node.input(0).dtype())};
  Shape shape = joined({theta[0]}, part_of(*size, 2));
  shape.emplace_back(std::ssize(*size) - 2);
  return {{node.input(0).dtype(), shape}};
}

Types pooled_regions(const Node& node, const Shape& size) {
  const Shape front{shape_of_rank(node, 1, 2)[0], shape_of_rank(node, 0, 4)[1]};
  return {{common_dtype(node, {0, 1}), joined(front, size)}};
}

Types infer_roi_align(const Node& node, DimTable&) {
  return pooled_regions(node, {node.attributes.integer("output_height", 1),
                               node.attributes.integer("output_width", 1)});
}

Types infer_max_roi_pool(const Node& node, DimTable&) {
  return pooled_regions(node, to_shape(node.attributes.integers("pooled_shape")));
}

Types infer_non_max_suppression(const Node& node, DimTable& dims) {
  same_size(node, shape_of_rank(node, 0, 3)[1], shape_of_rank(node, 1, 3)[2]);
  return {{DType::Int64, {dims.fresh(), 3}}};
}

}  // namespace

void register_image(ShapeRules& rules) {
  rules.add("DepthToSpace", infer_depth_to_space);
  rules.add("SpaceToDepth", infer_space_to_depth);
  rules.add("Resize", infer_resize);
  rules.add("GridSample", infer_grid_sample);
  rules.add("AffineGrid", infer_affine_grid);
  rules.add("RoiAlign", infer_roi_align);
  rules.add("MaxRoiPool", infer_max_roi_pool);
  rules.add("NonMaxSuppression", infer_non_max_suppression);
}

}  // namespace symport::shape_rules
