#include "exporter/precision/steps.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

namespace symport::precision {
namespace {

float nearest_step(float x, float middle) {
  // Adding this pushes the fraction out, which is several times faster than a call.
  constexpr float kShift = 0x1.8p23F;
  return (std::clamp(x, -middle, middle - 1) + kShift) - kShift;
}

// The scale that puts the extreme on the lowest step wastes steps on it, so some near that one are
// tried too, each refitted by least squares.
float best_scale(const float* block, int64_t size, const float* importance, float middle) {
  const float extreme = *std::max_element(
      block, block + size, [](float a, float b) { return std::abs(a) < std::abs(b); });
  float scale = -extreme / middle;
  float best = 0;
  for (int shift = -4; middle <= 8 && scale != 0 && shift <= 6; ++shift) {
    const float inverse = -(middle + 0.25F * static_cast<float>(shift)) / extreme;
    float along = 0;
    float length = 0;
    for (int64_t i = 0; i < size; ++i) {
      const float step = nearest_step(block[i] * inverse, middle);
      along += importance[i] * step * block[i];
      length += importance[i] * step * step;
    }
    if (along * along > best * length) {
      best = along * along / length;
      scale = along / length;
    }
  }
  return scale;
}

// Longer blocks are faster and smaller, and lose more. That does not show in a layer that narrows
// its input, as the last of a feed-forward block does.
int64_t block_size_for(const at::Tensor& rows) {
  return rows.size(1) % 128 == 0 && rows.size(1) >= 2 * rows.size(0) ? 128 : 64;
}

}  // namespace

Steps steps_along(const at::Tensor& weight, const Ints& axes, int most) {
  at::Tensor scales = weight.abs().amax(axes, true) / most;
  scales.masked_fill_(scales == 0, 1);
  return {(weight / scales).round_().clamp_(-most, most).to(at::kChar).contiguous(), scales};
}

Steps steps_in_blocks(const at::Tensor& rows, int bits, const at::Tensor& importance) {
  const int64_t size = block_size_for(rows);
  const int64_t blocks = (rows.size(1) + size - 1) / size;
  const auto padded = [&](const at::Tensor& x) {
    return at::constant_pad_nd(x, {0, blocks * size - rows.size(1)}).contiguous();
  };
  const at::Tensor numbers = padded(rows);
  // A column that the samples left idle will not always be so.
  at::Tensor counts = at::ones({rows.size(1)}, rows.options());
  if (importance.defined() && importance.mean().item<float>() > 0)
    counts = importance / importance.mean() + 0.05;
  counts = padded(counts);
  const Steps result{
      at::zeros({rows.size(0), blocks, size * bits / 8}, rows.options().dtype(at::kByte)),
      at::empty({rows.size(0), blocks}, rows.options())};
  const auto middle = static_cast<float>(1 << (bits - 1));
  uint8_t* const bytes = result.steps.data_ptr<uint8_t>();
  float* const scales = result.scales.data_ptr<float>();
  for (int64_t index = 0; index < result.scales.numel(); ++index) {
    const float* block = numbers.const_data_ptr<float>() + index * size;
    scales[index] =
        best_scale(block, size, counts.const_data_ptr<float>() + index % blocks * size, middle);
    const float inverse = scales[index] == 0 ? 0 : 1 / scales[index];
    for (int64_t i = 0; i < size; ++i) {
      const int64_t bit = (index * size + i) * bits;
      bytes[bit / 8] |= static_cast<int>(nearest_step(block[i] * inverse, middle) + middle)
                        << bit % 8;
    }
  }
  return result;
}

}  // namespace symport::precision
