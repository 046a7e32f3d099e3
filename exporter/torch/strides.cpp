#include "exporter/torch/strides.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace symport {
namespace {

// Axes that step through memory as one.
struct Run {
  int64_t size;
  int64_t stride;
  int64_t contiguous_stride;
  int64_t reached = 0;  // the last index that the window takes
};

Ints contiguous_strides(const Ints& sizes) {
  Ints strides(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

// The widest steps first.
std::vector<Run> runs_of(const Strided& tensor) {
  const Ints contiguous = contiguous_strides(tensor.sizes);
  std::vector<Run> runs;
  for (size_t i = 0; i < contiguous.size(); ++i) {
    const Run axis{tensor.sizes[i], tensor.strides[i], contiguous[i]};
    if (axis.size == 1 || axis.stride == 0) continue;
    if (!runs.empty() && runs.back().stride == axis.size * axis.stride &&
        runs.back().contiguous_stride == axis.size * axis.contiguous_stride) {
      runs.back() = {runs.back().size * axis.size, axis.stride, axis.contiguous_stride};
    } else {
      runs.push_back(axis);
    }
  }
  std::ranges::stable_sort(runs, std::greater(), &Run::stride);
  return runs;
}

}  // namespace

bool Strided::is_within(int64_t places) const {
  if (sizes.size() != strides.size()) return false;
  int64_t last = offset;
  for (size_t i = 0; i < sizes.size(); ++i) last += (sizes[i] - 1) * strides[i];
  return last < places || std::ranges::count(sizes, 0) > 0;
}

std::optional<Strided> as_if_contiguous(const Strided& window, const Strided& tensor) {
  if (std::ranges::count(window.sizes, 0) > 0) return Strided{window.sizes, window.strides};
  std::vector<Run> runs = runs_of(tensor);
  bool fits = window.offset >= tensor.offset;
  const auto convert = [&](int64_t distance, int64_t times) {
    int64_t converted = 0;
    for (Run& run : runs) {
      converted += distance / run.stride * run.contiguous_stride;
      run.reached += distance / run.stride * times;
      distance %= run.stride;
      fits = fits && run.reached < run.size;
    }
    fits = fits && (distance == 0 || times == 0);
    return converted;
  };
  const Ints contiguous = contiguous_strides(tensor.sizes);
  Strided result{window.sizes, {}, convert(window.offset - tensor.offset, 1)};
  for (size_t i = 0; i < window.sizes.size(); ++i) {
    // Any stride does for one element. This one goes on as it does at the axis's other sizes.
    const bool is_kept =
        window.sizes[i] == 1 && i < contiguous.size() && window.strides[i] == tensor.strides[i];
    result.strides.push_back(is_kept ? contiguous[i]
                                     : convert(window.strides[i], window.sizes[i] - 1));
  }
  return fits ? std::optional(result) : std::nullopt;
}

}  // namespace symport
