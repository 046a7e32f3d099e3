// Each is a pybind11 function of the module native_kernels, and an operator torch.ops.native.*.
// The kernels that work through pointers take float32 only.
#pragma once

#include <ATen/core/Tensor.h>

#include <tuple>
#include <vector>

namespace native {

// Made of ATen calls: one step of a gated cell. Returns the new state and the gate.
std::vector<at::Tensor> gated_cell(const at::Tensor& x, const at::Tensor& state,
                                   const at::Tensor& weight);

// Made of ATen calls: x * sigmoid(gain * x).
at::Tensor swish(const at::Tensor& x, double gain);

// Fills its result through a pointer: gain * x / (1 + |x|).
at::Tensor softsign(const at::Tensor& x, double gain);

// Works in place through a pointer: clamps x to [-limit, limit].
void clip_(const at::Tensor& x, double limit);

// Fills the caller's buffer through a pointer: the running sums of a matrix's rows.
void running_sum(const at::Tensor& x, const at::Tensor& out);

// Its sizes depend on values: the elements above the threshold, and their flat positions (int64).
std::tuple<at::Tensor, at::Tensor> above(const at::Tensor& x, double threshold);

}  // namespace native
