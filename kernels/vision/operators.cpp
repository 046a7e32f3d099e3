#include "kernels/vision/operators.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <string>

#include "kernels/vision/kernels.h"

namespace symport {
namespace {

void define_operators(torch::Library& library) {
  library.def("nms(Tensor boxes, Tensor scores, float iou_threshold) -> Tensor", vision::nms);
  library.def(
      "batched_nms(Tensor boxes, Tensor scores, Tensor labels, float iou_threshold) -> Tensor",
      vision::batched_nms);
  library.def("nms_rotated(Tensor boxes, Tensor scores, float iou_threshold) -> Tensor",
              vision::nms_rotated);
  library.def("box_iou_rotated(Tensor boxes1, Tensor boxes2) -> Tensor", vision::box_iou_rotated);

  const auto define_pooling = [&](const std::string& name, const char* options, auto kernel) {
    const std::string schema = name +
                               "(Tensor input, Tensor rois, float spatial_scale, int "
                               "pooled_height, int pooled_width" +
                               options + ") -> Tensor";
    library.def(schema.c_str(), kernel);
  };
  define_pooling("roi_align", ", int sampling_ratio=-1, bool aligned=False", vision::roi_align);
  define_pooling("roi_pool", "", vision::roi_pool);
  define_pooling("ps_roi_align", ", int sampling_ratio=-1", vision::ps_roi_align);
  define_pooling("ps_roi_pool", "", vision::ps_roi_pool);

  library.def(
      "deform_conv2d(Tensor input, Tensor offset, Tensor weight, Tensor? bias=None, int[2] "
      "stride=1, int[2] padding=0, int[2] dilation=1, Tensor? mask=None) -> Tensor",
      vision::deform_conv2d);
  library.def(
      "ms_deform_attn(Tensor value, Tensor spatial_shapes, Tensor level_start_index, Tensor "
      "sampling_locations, Tensor attention_weights) -> Tensor",
      vision::ms_deform_attn);
}

}  // namespace

void register_vision_operators() {
  // Never freed, since that would take the operators away from whoever still holds them.
  [[maybe_unused]] static const torch::Library* const kept = [] {
    auto* library =
        new torch::Library(torch::Library::FRAGMENT, "symport", std::nullopt, __FILE__, __LINE__);
    // The exporter and the runtime library each hold a copy of this function.
    if (!c10::Dispatcher::singleton().findSchema({"symport::nms", ""})) define_operators(*library);
    return library;
  }();
}

}  // namespace symport
