// One step of a gated recurrent cell, written twice as a pybind11 extension.
#include <ATen/TensorOperators.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>
#include <torch/csrc/utils/pybind.h>

#include <cmath>
#include <vector>

namespace {

using Tensors = std::vector<at::Tensor>;

at::Tensor project(const at::Tensor& x, const at::Tensor& state, const at::Tensor& weight,
                   const at::Tensor& bias) {
  return at::addmm(bias, at::cat({x, state}, 1), weight.t());
}

// Made of ATen calls. Returns the new state and the gate.
Tensors with_aten(const at::Tensor& x, const at::Tensor& state, const at::Tensor& weight,
                  const at::Tensor& bias) {
  const Tensors halves = project(x, state, weight, bias).chunk(2, 1);
  const at::Tensor gate = halves[0].sigmoid();
  return {gate * state + (1 - gate) * halves[1].tanh(), gate};
}

// The same as one loop over raw memory, the way a GPU kernel does it. A tracer sees only that two
// empty tensors are made.
Tensors with_pointers(const at::Tensor& x, const at::Tensor& state, const at::Tensor& weight,
                      const at::Tensor& bias) {
  const at::Tensor projected = project(x, state, weight, bias);
  const at::Tensor next = at::empty_like(state);
  const at::Tensor gate = at::empty_like(state);
  const auto halves = projected.accessor<float, 2>();
  const auto old = state.accessor<float, 2>();
  auto new_state = next.accessor<float, 2>();
  auto gates = gate.accessor<float, 2>();
  const int64_t width = state.size(1);
  for (int64_t row = 0; row < state.size(0); ++row) {
    for (int64_t i = 0; i < width; ++i) {
      const float kept = gates[row][i] = 1 / (1 + std::exp(-halves[row][i]));
      new_state[row][i] = kept * old[row][i] + (1 - kept) * std::tanh(halves[row][width + i]);
    }
  }
  return {next, gate};
}

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("with_aten", with_aten);
  module.def("with_pointers", with_pointers);
}
