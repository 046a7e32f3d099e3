// Between the IR's constants and ATen's tensors. Neither direction copies host memory.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "ir/tensor.h"
#include "kernels/aten_forward.h"

namespace symport {

DType to_dtype(at::ScalarType type);
at::ScalarType to_scalar_type(DType dtype);
Type type_of(const at::Tensor& tensor);

// The tensor may be strided, or on another device.
Tensor from_aten(at::Tensor tensor);
// A constant that is computed each time it is read, and never kept.
Tensor from_recipe(DType dtype, Ints sizes, std::function<at::Tensor()> recipe);
// On the host. The result may share the constant's memory, so it must not be written to.
at::Tensor to_aten(const Tensor& tensor);

}  // namespace symport
