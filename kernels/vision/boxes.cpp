// Overlaps of boxes, and non-maximum suppression.
#include <ATen/ATen.h>

#include <functional>
#include <limits>

#include "kernels/vision/kernels.h"

namespace symport::vision {
namespace {

void check_boxes(In boxes, int64_t columns) {
  TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == columns && boxes.is_floating_point(),
              "boxes must be floating and of shape [n, ", columns, "], not ", boxes.sizes());
}

at::Tensor upright_overlaps(In box, In others) {
  const auto area = [](In b) { return (b.slice(-1, 2) - b.slice(-1, 0, 2)).prod(-1); };
  const at::Tensor low = at::maximum(box.slice(-1, 0, 2), others.slice(-1, 0, 2));
  const at::Tensor high = at::minimum(box.slice(-1, 2), others.slice(-1, 2));
  const at::Tensor shared = (high - low).clamp_min(0).prod(-1);
  return shared / (area(box) + area(others) - shared);
}

// How far `to` lies along the way from `from` to `from + length`, between 0 and 1.
at::Tensor progress(In to, In from, In length) {
  return ((to - from) / at::where(length == 0, 1, length)).clamp(0, 1);
}

// The area that a polygon, with its corners on the last axis, shares with the rectangle
// |x| <= right, |y| <= top. Pressing the outline into the rectangle leaves exactly that area inside
// it, so this is the integral of clamp(x) d clamp(y), which has no special cases.
at::Tensor area_within(In x, In y, In right, In top) {
  const at::Tensor dx = x.roll(-1, -1) - x;
  const at::Tensor dy = y.roll(-1, -1) - y;
  const at::Tensor y_from = y.clamp(-top, top);
  const at::Tensor y_to = y_from.roll(-1, -1);
  const at::Tensor from = x + dx * progress(y_from, y, dy);
  const at::Tensor to = x + dx * progress(y_to, y, dy);
  const at::Tensor first = from.clamp(-right, right);
  const at::Tensor last = to.clamp(-right, right);
  const at::Tensor ramp_middle =
      (progress(first, from, to - from) + progress(last, from, to - from)) / 2;
  return (at::lerp(last, first, ramp_middle) * (y_to - y_from)).sum(-1, true).abs();
}

// Both have (x, y, width, height, degrees) on their last axis, and broadcast on the others.
at::Tensor rotated_overlaps(In first, In second) {
  const std::vector<at::Tensor> a = first.split(1, -1);
  const std::vector<at::Tensor> b = second.split(1, -1);
  const at::Tensor frame = at::deg2rad(a[4]);
  const at::Tensor turn = at::deg2rad(b[4] - a[4]);
  const at::Tensor along = at::tensor({0.5, -0.5, -0.5, 0.5}).to(first) * b[2];
  const at::Tensor across = at::tensor({0.5, 0.5, -0.5, -0.5}).to(first) * b[3];
  const at::Tensor dx = b[0] - a[0];
  const at::Tensor dy = b[1] - a[1];
  const at::Tensor x =
      dx * frame.cos() - dy * frame.sin() + along * turn.cos() + across * turn.sin();
  const at::Tensor y =
      dx * frame.sin() + dy * frame.cos() - along * turn.sin() + across * turn.cos();
  const at::Tensor shared = area_within(x, y, a[2] / 2, a[3] / 2);
  const at::Tensor area_a = a[2] * a[3];
  const at::Tensor area_b = b[2] * b[3];
  const at::Tensor overlap = shared / (area_a + area_b - shared);
  // The terms of boxes that are apart cancel only up to rounding.
  const double noise = 4 * std::numeric_limits<float>::epsilon();
  return at::where((area_a > 0) & (area_b > 0) & (overlap > noise), overlap, 0).squeeze(-1);
}

using Overlaps = std::function<at::Tensor(In box, In others)>;

at::Tensor suppress(In boxes, In scores, double threshold, const Overlaps& overlaps,
                    In labels = {}) {
  TORCH_CHECK(scores.dim() == 1 && scores.size(0) == boxes.size(0), "each box needs one score");
  const at::Tensor all = widened(boxes.detach());
  at::Tensor rest = at::argsort(scores, /*stable=*/true, /*dim=*/0, /*descending=*/true);
  const at::Tensor kept = at::empty_like(rest);
  int64_t count = 0;
  while (rest.numel() > 0) {
    const auto best = rest[0].item<int64_t>();
    kept[count++].fill_(best);
    rest = rest.slice(0, 1);
    at::Tensor hidden = overlaps(all[best], all.index_select(0, rest)).to(at::kDouble) > threshold;
    if (labels.defined()) hidden &= labels.index_select(0, rest) == labels[best];
    rest = rest.masked_select(~hidden);
  }
  return kept.slice(0, 0, count).clone();
}

}  // namespace

at::Tensor nms(In boxes, In scores, double iou_threshold) {
  check_boxes(boxes, 4);
  return suppress(boxes, scores, iou_threshold, upright_overlaps);
}

at::Tensor batched_nms(In boxes, In scores, In labels, double iou_threshold) {
  check_boxes(boxes, 4);
  TORCH_CHECK(labels.sizes() == scores.sizes() && !labels.is_floating_point(),
              "each box needs one integer label");
  return suppress(boxes, scores, iou_threshold, upright_overlaps, labels);
}

at::Tensor nms_rotated(In boxes, In scores, double iou_threshold) {
  check_boxes(boxes, 5);
  return suppress(boxes, scores, iou_threshold, rotated_overlaps);
}

at::Tensor box_iou_rotated(In boxes1, In boxes2) {
  check_boxes(boxes1, 5);
  check_boxes(boxes2, 5);
  TORCH_CHECK(boxes1.dtype() == boxes2.dtype(), "both sets of boxes must have one dtype");
  return rotated_overlaps(widened(boxes1).unsqueeze(1), widened(boxes2)).to(boxes1.dtype());
}

}  // namespace symport::vision
