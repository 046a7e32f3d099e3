// Pooling over regions of interest. Each axis of a region is worked out on the host, in the type of
// the input, because rounding decides which pixels count.
#include <ATen/ATen.h>
#include <ATen/Dispatch.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/vision/kernels.h"

namespace symport::vision {
namespace {

// Far beyond any image, and small enough for every count of samples to fit in memory.
constexpr double kFarthest = 1 << 24;

// One axis of a region, in pixels.
template <typename T>
struct Extent {
  T start;
  T end;
  int64_t bins;
  int64_t size;  // of the image
};

struct Range {
  int64_t begin;
  int64_t end;
};

// Calls `pool(image, rows, columns)` for each region, and stacks what it returns.
template <typename Pool>
at::Tensor pool_regions(In input, In rois, double scale, std::array<int64_t, 2> bins,
                        bool is_position_sensitive, Pool pool) {
  TORCH_CHECK(input.dim() == 4 && input.is_floating_point(), "input must be floating, with 4 axes");
  TORCH_CHECK(rois.dim() == 2 && rois.size(1) == 5 && rois.dtype() == input.dtype(),
              "rois must have the shape [n, 5] and the input's dtype");
  TORCH_CHECK(bins[0] > 0 && bins[1] > 0, "the pooled size must be positive");
  const int64_t maps = is_position_sensitive ? bins[0] * bins[1] : 1;
  TORCH_CHECK(input.size(1) % maps == 0, "the channels must be a multiple of ", maps);
  if (rois.size(0) == 0) return input.new_zeros({0, input.size(1) / maps, bins[0], bins[1]});

  const at::Tensor images = widened(input);
  const at::Tensor table = widened(rois.detach()).cpu();
  std::vector<at::Tensor> pooled;
  AT_DISPATCH_FLOATING_TYPES(table.scalar_type(), "pool_regions", [&] {
    const auto rows = table.accessor<const scalar_t, 2>();
    for (int64_t i = 0; i < rows.size(0); ++i) {
      const auto extent = [&](int64_t column, int64_t axis) {
        const auto factor = static_cast<scalar_t>(scale);
        const Extent<scalar_t> found{rows[i][column] * factor, rows[i][column + 2] * factor,
                                     bins[axis], input.size(2 + axis)};
        TORCH_CHECK(std::abs(found.start) < kFarthest && std::abs(found.end) < kFarthest, "region ",
                    i, " is not finite, or far outside any image");
        return found;
      };
      TORCH_CHECK(rows[i][0] >= 0 && rows[i][0] < static_cast<scalar_t>(input.size(0)), "region ",
                  i, " is of an image that the batch lacks");
      pooled.push_back(pool(images[static_cast<int64_t>(rows[i][0])], extent(2, 0), extent(1, 1)));
    }
  });
  return at::stack(pooled).to(input.dtype());
}

// How much each pixel of a window counts in each bin, along one axis.
class Weights {
 public:
  Weights(int64_t bins, int64_t size) : matrix_(at::zeros({bins, size}, at::kDouble)) {}

  void add(int64_t bin, int64_t pixel, double weight) {
    matrix_.data_ptr<double>()[bin * matrix_.size(1) + pixel] += weight;
    window_ = {std::min(window_.begin, pixel), std::max(window_.end, pixel + 1)};
  }

  at::Tensor crop(In x, int64_t axis) const { return x.slice(axis, window_.begin, window_.end); }
  at::Tensor matrix(In like) const { return crop(matrix_, 1).to(like); }

 private:
  at::Tensor matrix_;
  Range window_{INT64_MAX, 0};
};

at::Tensor weighted(In image, const Weights& rows, const Weights& columns) {
  return rows.matrix(image)
      .matmul(columns.crop(rows.crop(image, 1), 2))
      .matmul(columns.matrix(image).t());
}

// Each bin reads a map of its own.
at::Tensor weighted_by_position(In image, const Weights& rows, const Weights& columns) {
  const at::Tensor down = rows.matrix(image);
  const at::Tensor across = columns.matrix(image);
  const int64_t channels = image.size(0) / (down.size(0) * across.size(0));
  const at::Tensor maps =
      columns.crop(rows.crop(image, 1), 2).unflatten(0, {channels, down.size(0), across.size(0)});
  return at::einsum("cpqhw,ph,qw->cpq", {maps, down, across});
}

// Evenly spaced bilinear samples of one axis.
template <typename T>
struct Samples {
  Samples(const Extent<T>& axis, int64_t ratio, bool aligned)
      : extent(axis), start(axis.start - (aligned ? T(0.5) : 0)) {
    const T length = axis.end - (aligned ? T(0.5) : 0) - start;
    bin = (aligned ? length : std::max(length, T(1))) / static_cast<T>(axis.bins);
    count = ratio > 0 ? ratio : static_cast<int64_t>(std::ceil(bin));
  }

  Weights weights() const {
    Weights all(extent.bins, extent.size);
    const auto size = static_cast<T>(extent.size);
    for (int64_t b = 0; b < extent.bins && extent.size > 0; ++b) {
      for (int64_t i = 0; i < count; ++i) {
        const T place = start + T(b) * bin + (T(i) + T(0.5)) * bin / T(count);
        if (place < -1 || place > size) continue;
        const double inside = std::clamp<T>(place, 0, size - 1);
        const double beyond = inside - std::floor(inside);
        all.add(b, std::lround(std::floor(inside)), (1 - beyond) / static_cast<double>(count));
        all.add(b, std::lround(std::ceil(inside)), beyond / static_cast<double>(count));
      }
    }
    return all;
  }

  Extent<T> extent;
  T start;
  T bin;
  int64_t count;
};

// Whole pixels of one bin. RoiPool counts the region's last pixel, and its position-sensitive kin
// counts neither that nor the image's last.
template <typename T>
Range pixels_of(const Extent<T>& axis, int64_t bin, bool counts_last) {
  const int64_t start = std::lround(axis.start);
  const int64_t length =
      std::max<int64_t>(std::lround(axis.end) - start + (counts_last ? 1 : 0), 1);
  const T step = T(length) / T(axis.bins);
  const auto inside = [&](T offset) {
    return std::max<int64_t>(
        std::min(start + std::lround(offset), axis.size - (counts_last ? 0 : 1)), 0);
  };
  return {inside(std::floor(T(bin) * step)), inside(std::ceil(T(bin + 1) * step))};
}

template <typename T>
Weights averaging(const Extent<T>& axis) {
  Weights weights(axis.bins, axis.size);
  for (int64_t bin = 0; bin < axis.bins; ++bin) {
    const auto [begin, end] = pixels_of(axis, bin, false);
    for (int64_t i = begin; i < end; ++i) weights.add(bin, i, 1 / static_cast<double>(end - begin));
  }
  return weights;
}

// The greatest element of each bin along one axis, and 0 for a bin without pixels.
template <typename T>
at::Tensor maxima(In x, int64_t axis, const Extent<T>& extent) {
  std::vector<at::Tensor> bins;
  for (int64_t bin = 0; bin < extent.bins; ++bin) {
    const auto [begin, end] = pixels_of(extent, bin, true);
    const at::Tensor pixels = x.slice(axis, begin, end);
    bins.push_back(end > begin ? pixels.amax(axis) : pixels.sum(axis));
  }
  return at::stack(bins, axis);
}

}  // namespace

at::Tensor roi_align(In input, In rois, double spatial_scale, int64_t pooled_height,
                     int64_t pooled_width, int64_t sampling_ratio, bool aligned) {
  const auto pool = [&](In image, const auto& rows, const auto& columns) {
    return weighted(image, Samples(rows, sampling_ratio, aligned).weights(),
                    Samples(columns, sampling_ratio, aligned).weights());
  };
  return pool_regions(input, rois, spatial_scale, {pooled_height, pooled_width}, false, pool);
}

at::Tensor roi_pool(In input, In rois, double spatial_scale, int64_t pooled_height,
                    int64_t pooled_width) {
  const auto pool = [](In image, const auto& rows, const auto& columns) {
    return maxima(maxima(image, 1, rows), 2, columns);
  };
  return pool_regions(input, rois, spatial_scale, {pooled_height, pooled_width}, false, pool);
}

at::Tensor ps_roi_align(In input, In rois, double spatial_scale, int64_t pooled_height,
                        int64_t pooled_width, int64_t sampling_ratio) {
  const auto pool = [&](In image, const auto& rows, const auto& columns) {
    const Samples down(rows, sampling_ratio, true);
    const Samples across(columns, sampling_ratio, true);
    const at::Tensor means = weighted_by_position(image, down.weights(), across.weights());
    // As in torchvision, the mean of no samples is NaN.
    return down.count == 0 || across.count == 0 ? means * NAN : means;
  };
  return pool_regions(input, rois, spatial_scale, {pooled_height, pooled_width}, true, pool);
}

at::Tensor ps_roi_pool(In input, In rois, double spatial_scale, int64_t pooled_height,
                       int64_t pooled_width) {
  const auto pool = [](In image, const auto& rows, const auto& columns) {
    return weighted_by_position(image, averaging(rows), averaging(columns));
  };
  return pool_regions(input, rois, spatial_scale, {pooled_height, pooled_width}, true, pool);
}

}  // namespace symport::vision
