// Pooling over regions of interest, and non-maximum suppression.
#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

// The two pixels around each sample along one axis of a region, and their weights.
struct Neighbors {
  at::Tensor index[2];
  at::Tensor weight[2];
  int64_t per_bin = 0;
};

Neighbors region_samples(const Arguments& in, In from, In to, int64_t bins, int64_t size) {
  const double scale = in.real("spatial_scale", 1);
  const bool is_aligned =
      in.attributes.text("coordinate_transformation_mode", "half_pixel") == "half_pixel";
  const at::Tensor start = from * scale - (is_aligned ? 0.5 : 0);
  const at::Tensor length = to * scale - (is_aligned ? 0.5 : 0) - start;
  const at::Tensor bin = (is_aligned ? length : length.clamp_min(1)) / bins;
  int64_t per_bin = in.attributes.integer("sampling_ratio", 0);
  if (per_bin <= 0) per_bin = bin.ceil().clamp_min(0).item<int64_t>();

  const at::Tensor within = (at::arange(per_bin, from.options()) + 0.5) * bin / per_bin;
  const at::Tensor place =
      ((start + at::arange(bins, from.options()) * bin).unsqueeze(1) + within).flatten();
  const at::Tensor is_inside = (place >= -1) & (place <= size);
  const at::Tensor clamped = place.clamp(0, size - 1);
  const at::Tensor low = clamped.to(at::kLong);
  return {{low, (low + 1).clamp_max(size - 1)},
          {(1 - (clamped - low)) * is_inside, (clamped - low) * is_inside},
          per_bin};
}

Results roi_align(const Arguments& in) {
  const int64_t height = in.attributes.integer("output_height", 1);
  const int64_t width = in.attributes.integer("output_width", 1);
  const bool is_average = in.attributes.text("mode", "avg") == "avg";
  const at::Tensor pixels = at_least_float(in[0]).flatten(2).transpose(1, 2).contiguous();
  const at::Tensor regions = at_least_float(in[1]);
  const Ints images = in.integers(2);
  const at::Tensor result =
      at::zeros({regions.size(0), height, width, in[0].size(1)}, pixels.options());
  for (int64_t i = 0; i < regions.size(0); ++i) {
    const at::Tensor box = regions[i];
    const Neighbors y = region_samples(in, box[1], box[3], height, in[0].size(2));
    const Neighbors x = region_samples(in, box[0], box[2], width, in[0].size(3));
    if (y.per_bin == 0 || x.per_bin == 0) continue;
    at::Tensor samples;
    for (int corner = 0; corner < 4; ++corner) {
      const at::Tensor index =
          y.index[corner / 2].unsqueeze(1) * in[0].size(3) + x.index[corner % 2];
      const at::Tensor weight = at::outer(y.weight[corner / 2], x.weight[corner % 2]);
      const at::Tensor term =
          pixels[images.at(i)].index_select(0, index.flatten()).mul_(weight.reshape({-1, 1}));
      samples = corner == 0 ? term : is_average ? samples.add_(term) : at::maximum(samples, term);
    }
    const at::Tensor bins = samples.unflatten(0, {height, y.per_bin, width, x.per_bin});
    result[i].copy_(is_average ? bins.mean(at::IntArrayRef{1, 3}) : bins.amax({1, 3}));
  }
  return result.permute({0, 3, 1, 2}).to(in[0].scalar_type());
}

Results max_roi_pool(const Arguments& in) {
  const Ints& bins = in.attributes.integers("pooled_shape");
  const auto scale = static_cast<float>(in.real("spatial_scale", 1));
  const Reals regions = in.reals(1);
  const at::Tensor result =
      at::zeros({in[1].size(0), in[0].size(1), bins.at(0), bins.at(1)}, in[0].options());
  for (int64_t i = 0; i < result.size(0); ++i) {
    const auto bin_of = [&](In x, int64_t axis, int64_t bin) {
      const int64_t start = std::lround(static_cast<float>(regions.at(5 * i + 2 - axis)) * scale);
      const int64_t end = std::lround(static_cast<float>(regions.at(5 * i + 4 - axis)) * scale);
      const float length = static_cast<float>(std::max<int64_t>(end - start + 1, 1)) / bins[axis];
      return x.slice(1 + axis, std::max(start + std::lround(std::floor(bin * length)), 0L),
                     std::max(start + std::lround(std::ceil((bin + 1) * length)), 0L));
    };
    const at::Tensor image = in[0][std::lround(regions.at(5 * i))];
    for (int64_t row = 0; row < bins[0]; ++row) {
      for (int64_t column = 0; column < bins[1]; ++column) {
        const at::Tensor cell = bin_of(bin_of(image, 0, row), 1, column);
        if (cell.numel() > 0) result[i].select(1, row).select(1, column).copy_(cell.amax({1, 2}));
      }
    }
  }
  return result;
}

struct Box {
  float top, left, bottom, right;
};

Box box_at(const float* corners, bool is_centered) {
  const float a = corners[0], b = corners[1], c = corners[2], d = corners[3];
  if (is_centered) return {b - d / 2, a - c / 2, b + d / 2, a + c / 2};
  return {std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
}

bool overlap_exceeds(const Box& a, const Box& b, float limit) {
  if (a.bottom <= b.top || b.bottom <= a.top || a.right <= b.left || b.right <= a.left) {
    return false;
  }
  const float shared = (std::min(a.bottom, b.bottom) - std::max(a.top, b.top)) *
                       (std::min(a.right, b.right) - std::max(a.left, b.left));
  const auto area = [](const Box& box) { return (box.bottom - box.top) * (box.right - box.left); };
  return shared / (area(a) + area(b) - shared) > limit;
}

Results non_max_suppression(const Arguments& in) {
  const at::Tensor boxes = in[0].contiguous();
  const int64_t count = boxes.size(1);
  if (boxes.dim() != 3 || boxes.size(2) != 4 || in[1].dim() != 3 || in[1].size(2) != count ||
      in[1].size(0) != boxes.size(0)) {
    fail("the scores do not fit the boxes");
  }
  const int64_t most = in.has(2) ? in.integer(2) : 0;
  const float limit = in.has(3) ? in[3].item<float>() : 0;
  const bool is_centered = in.flag("center_point_box");
  Ints selected;
  for (int64_t batch = 0; batch < boxes.size(0); ++batch) {
    const float* corners = boxes.const_data_ptr<float>() + batch * count * 4;
    for (int64_t label = 0; label < in[1].size(1); ++label) {
      const auto [scores, by_score] = at::sort(in[1][batch][label], std::optional(true), 0, true);
      const at::Tensor order = in.has(4) ? by_score.masked_select(scores > in[4].item()) : by_score;
      std::vector<Box> kept;
      for (const int64_t index : std::span(order.const_data_ptr<int64_t>(), order.numel())) {
        if (std::ssize(kept) >= most) break;
        const Box box = box_at(corners + index * 4, is_centered);
        const auto hides = [&](const Box& better) { return overlap_exceeds(better, box, limit); };
        if (std::ranges::any_of(kept, hides)) continue;
        kept.push_back(box);
        selected.insert(selected.end(), {batch, label, index});
      }
    }
  }
  return index_tensor(selected).reshape({std::ssize(selected) / 3, 3});
}

}  // namespace

void add_detection(Kernels& kernels) {
  kernels["MaxRoiPool"] = {max_roi_pool, SameType::All};
  kernels["NonMaxSuppression"] = {non_max_suppression, same_type({0, 1, 3, 4})};
  kernels["RoiAlign"] = {roi_align, same_type({0, 1})};
}

}  // namespace symport::reference
