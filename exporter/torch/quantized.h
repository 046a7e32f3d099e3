// Quantized tensors and packed weights, in the terms of an ATen-level graph. There, a quantized
// tensor is a float32 tensor of its real values. See symbolics/aten/quantized/grid.h.
#pragma once

#include <ATen/core/ivalue.h>

#include "passes/aten/vocabulary.h"

namespace symport {

// A constant, as the operator that makes it of its integers.
Value import_quantized(const aten::Writer& out, const at::Tensor& tensor);

// A quantized module's packed weights as a list; absent for any other object.
//   Linear       weight, bias, whether the engine honours reduce_range
//   convolution  those three, groups, transposed, stride, padding, dilation, output_padding
//   embedding    steps, scales, zero points
//   RNN cell     its state as it is pickled, in which the weights are those of a Linear
Value import_packed(const aten::Writer& out, const c10::IValue& object);

// Notes the scale and the zero point, if the results are quantized with one of each.
void mark_quantized(Node& node, c10::ArrayRef<c10::IValue> results);

}  // namespace symport
