// The kernel as PyTorch calls it.
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <torch/library.h>

#include "decay.h"

TORCH_LIBRARY(edge, library) {
  library.def("decay(Tensor x, float rate) -> (Tensor, Tensor)",
              [](const at::Tensor& given, double rate) {
                const at::Tensor x = given.contiguous();
                const at::Tensor sums = at::empty(x.sizes(), x.options());
                const at::Tensor last = at::empty({x.size(0)}, x.options());
                decay(x.data_ptr<float>(), x.size(0), x.size(1), static_cast<float>(rate),
                      sums.data_ptr<float>(), last.data_ptr<float>());
                return std::tuple(sums, last);
              });
}
