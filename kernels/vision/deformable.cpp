// Convolution and attention that sample their input at learned places.
#include <ATen/ATen.h>

#include "kernels/vision/kernels.h"

namespace symport::vision {
namespace {

// Bilinear samples of [n, c, h, w] at a grid of (x, y) in which the image spans 0 to 1.
at::Tensor sample(In images, In grid) {
  constexpr int64_t kBilinear = 0;
  constexpr int64_t kZerosOutside = 0;
  return at::grid_sampler(images, grid * 2 - 1, kBilinear, kZerosOutside, /*align_corners=*/false);
}

}  // namespace

at::Tensor deform_conv2d(In input, In offset, In weight, const std::optional<at::Tensor>& bias,
                         at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                         const std::optional<at::Tensor>& mask) {
  TORCH_CHECK(input.dim() == 4 && offset.dim() == 4 && weight.dim() == 4 && weight.numel() > 0,
              "input, offset and weight must have 4 axes, and weight may not be empty");
  TORCH_CHECK(stride.size() == 2 && padding.size() == 2 && dilation.size() == 2 && stride[0] > 0 &&
                  stride[1] > 0,
              "stride, padding and dilation must be pairs, and the strides positive");
  const int64_t batch = input.size(0);
  const int64_t channels = input.size(1);
  const int64_t taps = weight.size(2) * weight.size(3);
  const int64_t groups = offset.size(1) / (2 * taps);
  const auto places = [&](int64_t axis) {
    const int64_t reach = dilation[axis] * (weight.size(2 + axis) - 1) + 1;
    return (input.size(2 + axis) + 2 * padding[axis] - reach) / stride[axis] + 1;
  };
  const auto has_maps = [&](In x, int64_t maps) {
    return x.sizes().equals({batch, groups * taps * maps, places(0), places(1)});
  };
  TORCH_CHECK(groups > 0 && channels % groups == 0 && has_maps(offset, 2), "an offset of shape ",
              offset.sizes(), " does not fit the input and the weight");
  TORCH_CHECK(!mask || has_maps(*mask, 1), "the mask does not fit the offset");

  const at::Tensor shifts = widened(offset).reshape(
      {batch * groups, weight.size(2), weight.size(3), 2, places(0), places(1)});
  const auto coordinate = [&](int64_t axis) {
    const auto steps = [&](int64_t count, int64_t trailing_axes) {
      std::vector<int64_t> shape(1 + trailing_axes, 1);
      shape.front() = count;
      return at::arange(count, shifts.options()).view(shape);
    };
    const at::Tensor pixel = steps(weight.size(2 + axis), 3 - axis) * dilation[axis] +
                             steps(places(axis), 1 - axis) * stride[axis] - padding[axis];
    return (pixel + shifts.select(3, axis) + 0.5) / input.size(2 + axis);
  };
  const at::Tensor grid = at::stack({coordinate(1), coordinate(0)}, -1).flatten(1, 2).flatten(2, 3);
  const at::Tensor images = widened(input).unflatten(1, {groups, channels / groups}).flatten(0, 1);
  at::Tensor samples = sample(images, grid);
  if (mask) samples = samples * mask->reshape({batch * groups, 1, taps, samples.size(3)});
  const at::Tensor columns =
      samples.reshape({batch, channels * taps, places(0), places(1)}).to(input.dtype());
  const at::Tensor filters = weight.flatten(1).unsqueeze(2).unsqueeze(3);
  return at::convolution(columns, filters, bias, {1, 1}, {0, 0}, {1, 1}, /*transposed=*/false,
                         {0, 0}, channels / weight.size(1));
}

at::Tensor ms_deform_attn(In value, In spatial_shapes, In level_start_index, In sampling_locations,
                          In attention_weights) {
  TORCH_CHECK(value.dim() == 4 && attention_weights.dim() == 5 && sampling_locations.dim() == 6 &&
                  sampling_locations.sizes().slice(0, 5) == attention_weights.sizes() &&
                  attention_weights.size(0) == value.size(0) &&
                  attention_weights.size(2) == value.size(2),
              "expected value [n, keys, heads, c], attention_weights [n, queries, heads, levels, "
              "points], and sampling_locations with one more axis of 2");
  const int64_t levels = attention_weights.size(3);
  TORCH_CHECK(levels > 0 && spatial_shapes.sizes().equals({levels, 2}) &&
                  level_start_index.sizes().equals({levels}),
              "each level needs a shape and a start, and there must be at least one");

  const at::Tensor keys = widened(value).permute({0, 2, 3, 1}).flatten(0, 1);
  const at::Tensor places = widened(sampling_locations).transpose(1, 2).flatten(0, 1);
  const at::Tensor weights = widened(attention_weights).transpose(1, 2).flatten(0, 1).unsqueeze(1);
  at::Tensor total;
  for (int64_t level = 0; level < levels; ++level) {
    const auto height = spatial_shapes[level][0].item<int64_t>();
    const auto width = spatial_shapes[level][1].item<int64_t>();
    const at::Tensor images =
        keys.narrow(2, level_start_index[level].item<int64_t>(), height * width)
            .unflatten(2, {height, width});
    const at::Tensor part =
        (sample(images, places.select(2, level)) * weights.select(3, level)).sum(3);
    total = level == 0 ? part : total + part;
  }
  return total.reshape({value.size(0), value.size(2) * value.size(3), attention_weights.size(1)})
      .transpose(1, 2)
      .to(value.dtype())
      .contiguous();
}

}  // namespace symport::vision
