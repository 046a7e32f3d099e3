#include "exporter/precision.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <array>

#include "exporter/capture/schemas.h"

namespace symport {

DType coarser(DType found, DType other) {
  constexpr std::array kOrder{DType::Float64, DType::Float32, DType::Float16, DType::BFloat16};
  const auto place = [&](DType dtype) { return std::ranges::find(kOrder, dtype); };
  return is_floating(other) && place(other) > place(found) ? other : found;
}

DType coarsest_float(const Model& model) {
  DType coarsest = DType::Float64;
  walk(model.graph(), [&](const Node& node) {
    for (const Values* values : {&node.inputs(), &node.outputs()}) {
      for (const Value value : *values) {
        if (value) coarsest = coarser(coarsest, value.dtype());
      }
    }
  });
  return coarsest;
}

DType coarsest_argument(const at::RecordFunction& call) {
  DType coarsest = DType::Float64;
  for (const at::Tensor& tensor : tensors_in(call.inputs())) {
    const at::ScalarType type = tensor.scalar_type();
    if (type == at::kFloat || type == at::kHalf || type == at::kBFloat16)
      coarsest = coarser(coarsest, to_dtype(type));
  }
  return coarsest;
}

DType coarsest_float_in(const std::function<void()>& code) {
  DType coarsest = DType::Float64;
  const CallWatch watch([&](const at::RecordFunction& call) {
    coarsest = coarser(coarsest, coarsest_argument(call));
  });
  code();
  return coarsest;
}

}  // namespace symport
