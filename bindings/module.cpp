#include <torch/csrc/utils/pybind.h>

PYBIND11_MODULE(_C, module) { module.doc() = "The native part of symport."; }
