#include "kernels.h"

#include <ATen/ATen.h>
#include <torch/library.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace native {
namespace {

std::span<float> elements(const at::Tensor& x) {
  TORCH_CHECK(x.is_contiguous(), "the tensor must be contiguous");
  return {x.data_ptr<float>(), static_cast<size_t>(x.numel())};
}

}  // namespace

std::vector<at::Tensor> gated_cell(const at::Tensor& x, const at::Tensor& state,
                                   const at::Tensor& weight) {
  const auto parts = at::mm(at::cat({x, state}, 1), weight.t()).chunk(2, 1);
  const at::Tensor gate = at::sigmoid(parts[0]);
  return {gate * state + (1 - gate) * at::tanh(parts[1]), gate};
}

at::Tensor swish(const at::Tensor& x, double gain) { return x * at::sigmoid(x * gain); }

at::Tensor softsign(const at::Tensor& x, double gain) {
  const at::Tensor dense = x.contiguous();
  at::Tensor out = at::empty_like(dense);
  std::ranges::transform(elements(dense), elements(out).begin(), [gain](float value) {
    return static_cast<float>(gain * value / (1 + std::abs(value)));
  });
  return out;
}

void clip_(const at::Tensor& x, double limit) {
  for (float& value : elements(x))
    value = static_cast<float>(std::clamp<double>(value, -limit, limit));
}

void running_sum(const at::Tensor& x, const at::Tensor& out) {
  TORCH_CHECK(x.sizes() == out.sizes(), "the buffer must have the input's shape");
  const auto from = x.accessor<float, 2>();
  auto to = out.accessor<float, 2>();
  for (int64_t row = 0; row < from.size(0); ++row) {
    float total = 0;
    for (int64_t i = 0; i < from.size(1); ++i) to[row][i] = total += from[row][i];
  }
}

std::tuple<at::Tensor, at::Tensor> above(const at::Tensor& x, double threshold) {
  const at::Tensor dense = x.contiguous();
  const std::span<const float> all = elements(dense);
  const int64_t count = std::ranges::count_if(all, [&](float value) { return value > threshold; });
  const at::Tensor values = at::empty({count}, x.options());
  const at::Tensor positions = at::empty({count}, at::kLong);
  for (int64_t i = 0, kept = 0; kept < count; ++i) {
    if (!(all[i] > threshold)) continue;
    values.data_ptr<float>()[kept] = all[i];
    positions.data_ptr<int64_t>()[kept++] = i;
  }
  return {values, positions};
}

}  // namespace native

TORCH_LIBRARY(native, library) {
  library.def("gated_cell(Tensor x, Tensor state, Tensor weight) -> Tensor[]", native::gated_cell);
  library.def("swish(Tensor x, float gain) -> Tensor", native::swish);
  library.def("softsign(Tensor x, float gain) -> Tensor");
  library.def("clip_(Tensor(a!) x, float limit) -> ()");
  library.def("running_sum(Tensor x, Tensor(a!) out) -> ()");
  library.def("above(Tensor x, float threshold) -> (Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(native, CPU, library) {
  library.impl("softsign", native::softsign);
  library.impl("clip_", native::clip_);
  library.impl("running_sum", native::running_sum);
  library.impl("above", native::above);
}
