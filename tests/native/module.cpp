#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "kernels.h"

PYBIND11_MODULE(native_kernels, module) {
  module.def("gated_cell", native::gated_cell);
  module.def("swish", native::swish);
  module.def("softsign", native::softsign);
  module.def("clip_", native::clip_);
  module.def("running_sum", native::running_sum);
  module.def("above", native::above);
}
