// The kernels behind torch.ops.symport.*. Those that give real numbers are made of ATen calls, so
// they have gradients and run on any device.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace symport::vision {

using In = const at::Tensor&;

at::Tensor nms(In boxes, In scores, double iou_threshold);
at::Tensor batched_nms(In boxes, In scores, In labels, double iou_threshold);
at::Tensor nms_rotated(In boxes, In scores, double iou_threshold);
at::Tensor box_iou_rotated(In boxes1, In boxes2);

at::Tensor roi_align(In input, In rois, double spatial_scale, int64_t pooled_height,
                     int64_t pooled_width, int64_t sampling_ratio, bool aligned);
at::Tensor roi_pool(In input, In rois, double spatial_scale, int64_t pooled_height,
                    int64_t pooled_width);
at::Tensor ps_roi_align(In input, In rois, double spatial_scale, int64_t pooled_height,
                        int64_t pooled_width, int64_t sampling_ratio);
at::Tensor ps_roi_pool(In input, In rois, double spatial_scale, int64_t pooled_height,
                       int64_t pooled_width);

at::Tensor deform_conv2d(In input, In offset, In weight, const std::optional<at::Tensor>& bias,
                         at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                         const std::optional<at::Tensor>& mask);
at::Tensor ms_deform_attn(In value, In spatial_shapes, In level_start_index, In sampling_locations,
                          In attention_weights);

// The type that PyTorch computes in: float32 for the 16-bit types.
inline at::Tensor widened(In x) { return x.to(c10::promoteTypes(x.scalar_type(), at::kFloat)); }

}  // namespace symport::vision
