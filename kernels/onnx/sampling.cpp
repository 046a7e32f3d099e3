// Operators that read an image between its pixels.
#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "ir/ops.h"
#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

struct ResizedAxis {
  int64_t axis = 0;
  int64_t from = 0;
  int64_t to = 0;
  double scale = 1;
  double region_start = 0;
  double region_end = 1;
};

std::vector<ResizedAxis> resized_axes(const Arguments& in) {
  const Ints axes = in.attributes.integers("axes", all_axes(in[0].dim()));
  const Reals region = in.has(1) ? in.reals(1) : Reals();
  const Reals scales = in.has(2) ? in.reals(2) : Reals();
  const Ints sizes = in.has(3) ? in.integers(3) : Ints();
  if (scales.size() + sizes.size() != axes.size()) fail("it needs a scale or a size for each axis");

  std::vector<ResizedAxis> result(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& a = result[i];
    a.axis = normalize_axis(axes[i], in[0].dim());
    a.from = in[0].size(a.axis);
    if (sizes.empty()) {
      a.scale = scales[i];
      a.to = static_cast<int64_t>(static_cast<float>(a.scale) * static_cast<float>(a.from));
    } else {
      a.to = sizes.at(i);
      a.scale = a.to == a.from ? 1 : static_cast<double>(a.to) / a.from;
    }
    if (a.to < 0 || (a.from == 0 && a.to > 0)) fail("size {} cannot become {}", a.from, a.to);
    if (!region.empty()) {
      a.region_start = region.at(i);
      a.region_end = region.at(axes.size() + i);
    }
  }
  const std::string policy = in.attributes.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || sizes.empty()) return result;
  const auto [least, greatest] = std::ranges::minmax(result, {}, &ResizedAxis::scale);
  for (ResizedAxis& a : result) {
    a.scale = policy == "not_larger" ? least.scale : greatest.scale;
    a.to = std::lround(a.scale * a.from);
  }
  return result;
}

// Where in the input an index of the output lies.
template <typename Real>
Real source_of(int64_t index, const ResizedAxis& a, const std::string& mode) {
  const Real x = index, from = a.from, to = a.to, scale = a.scale, half = 0.5;
  if (mode == "asymmetric") return x / scale;
  if (mode == "align_corners") return a.to == 1 ? 0 : x * (from - 1) / (to - 1);
  const Real centered = (x + half) / scale - half;
  if (mode == "half_pixel") return centered;
  if (mode == "pytorch_half_pixel") return a.to > 1 ? centered : 0;
  if (mode == "half_pixel_symmetric") return from / 2 * (1 - to / (scale * from)) + centered;
  if (mode != "tf_crop_and_resize") fail("'{}' is not a coordinate transformation", mode);
  const Real start = a.region_start, end = a.region_end;
  if (a.to == 1) return half * (start + end) * (from - 1);
  return start * (from - 1) + x * (end - start) * (from - 1) / (to - 1);
}

std::string coordinate_mode(const Arguments& in) {
  return in.attributes.text("coordinate_transformation_mode", "half_pixel");
}

at::Tensor resize_nearest(const Arguments& in, In x, const ResizedAxis& a) {
  const std::string mode = coordinate_mode(in);
  const std::string rounding = in.attributes.text("nearest_mode", "round_prefer_floor");
  Ints indices;
  for (int64_t index = 0; index < a.to; ++index) {
    // Runtimes compute this in float32, and a last bit can choose another pixel.
    const double source = source_of<float>(index, a, mode);
    const double rounded = rounding == "floor"               ? std::floor(source)
                           : rounding == "ceil"              ? std::ceil(source)
                           : rounding == "round_prefer_ceil" ? std::floor(source + 0.5)
                                                             : std::ceil(source - 0.5);
    indices.push_back(std::clamp<int64_t>(std::lround(rounded), 0, a.from - 1));
  }
  return x.index_select(a.axis, index_tensor(indices));
}

// Keys's kernel with the coefficient `a`, at the distance `d`.
at::Tensor cubic_filter(In d, double a) {
  const at::Tensor near = ((a + 2) * d - (a + 3)) * d * d + 1;
  const at::Tensor far = (((d - 5) * d + 8) * d - 4) * a;
  return at::where(d <= 1, near, at::where(d < 2, far, 0));
}

at::Tensor sources(const Arguments& in, const ResizedAxis& a) {
  const std::string mode = coordinate_mode(in);
  Reals places;
  for (int64_t index = 0; index < a.to; ++index) {
    places.push_back(source_of<double>(index, a, mode));
  }
  return at::tensor(places, at::kDouble);
}

at::Tensor resize_filtered(const Arguments& in, In x, const ResizedAxis& a, bool is_cubic) {
  const double stretch = in.flag("antialias") && a.scale < 1 && a.to > 0 ? 1 / a.scale : 1;
  const auto radius = static_cast<int64_t>(std::ceil((is_cubic ? 2 : 1) * stretch));
  const at::Tensor source = sources(in, a);
  const at::Tensor taps =
      source.floor() + at::arange(1 - radius, radius + 1, at::kDouble).unsqueeze(1);
  const at::Tensor distance = (taps - source).abs() / stretch;
  at::Tensor weights = is_cubic ? cubic_filter(distance, in.real("cubic_coeff_a", -0.75))
                                : (1 - distance).clamp_min(0);
  if (in.flag("exclude_outside")) weights = weights * ((taps >= 0) & (taps < a.from));
  weights = (weights / weights.sum(0)).to(x.scalar_type());

  const at::Tensor indices = taps.clamp(0, a.from - 1).to(at::kLong);
  at::Tensor sum = x.index_select(a.axis, indices[0]).mul_(along_axis(weights[0], a.axis, x.dim()));
  for (int64_t tap = 1; tap < 2 * radius; ++tap) {
    sum.addcmul_(x.index_select(a.axis, indices[tap]), along_axis(weights[tap], a.axis, x.dim()));
  }
  return sum;
}

Results resize(const Arguments& in) {
  const std::string mode = in.attributes.text("mode", "nearest");
  const bool crops = coordinate_mode(in) == "tf_crop_and_resize";
  const std::vector<ResizedAxis> axes = resized_axes(in);
  at::Tensor x = in[0];
  if (mode != "nearest" && x.scalar_type() != at::kDouble) x = x.to(at::kFloat);
  // The last axis is the slowest to index, so it goes first, while an enlarged image is small.
  for (auto a = axes.rbegin(); a != axes.rend(); ++a) {
    if (a->from == a->to && a->scale == 1 && !crops) continue;
    x = mode == "nearest" ? resize_nearest(in, x, *a) : resize_filtered(in, x, *a, mode == "cubic");
  }
  for (const ResizedAxis& a : crops ? axes : std::vector<ResizedAxis>()) {
    const at::Tensor source = along_axis(sources(in, a), a.axis, x.dim());
    x = x.masked_fill((source < 0) | (source > a.from - 1), in.real("extrapolation_value", 0));
  }
  return x.to(in[0].scalar_type());
}

int64_t position_among(const std::string& name, const Strings& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("'{}' is not one of its modes", name);
  return found - names.begin();
}

Results grid_sample(const Arguments& in) {
  const at::Tensor x = at_least_float(in[0]);
  const int64_t mode =
      position_among(in.attributes.text("mode", "linear"), {"linear", "nearest", "cubic"});
  const int64_t padding = position_among(in.attributes.text("padding_mode", "zeros"),
                                         {"zeros", "border", "reflection"});
  return at::grid_sampler(x, in[1].to(x.scalar_type()), mode, padding, in.flag("align_corners"))
      .to(in[0].scalar_type());
}

Results affine_grid(const Arguments& in) {
  const at::Tensor theta = at_least_float(in[0]);
  const Ints all_sizes = in.integers(1);
  const at::IntArrayRef sizes = at::IntArrayRef(all_sizes).slice(2);
  const int64_t rank = std::ssize(sizes);
  AtenTensors coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const at::Tensor steps = at::arange(sizes[axis], theta.options());
    const at::Tensor line = in.flag("align_corners")
                                ? steps * 2 / std::max<int64_t>(sizes[axis] - 1, 1) - 1
                                : (steps * 2 + 1) / sizes[axis] - 1;
    coordinates.push_back(along_axis(line, axis, rank).expand(sizes));
  }
  coordinates.push_back(at::ones(sizes, theta.options()));
  const at::Tensor points = at::stack(coordinates, -1).flatten(0, rank - 1);
  return at::matmul(points, theta.transpose(1, 2)).unflatten(1, sizes).to(in[0].scalar_type());
}

}  // namespace

void add_sampling(Kernels& kernels) {
  kernels["AffineGrid"] = {affine_grid};
  kernels["GridSample"] = {grid_sample};
  kernels["Resize"] = {resize};
}

}  // namespace symport::reference
