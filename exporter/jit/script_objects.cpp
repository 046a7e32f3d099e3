#include "exporter/jit/script_objects.h"

#include <torch/csrc/jit/api/module.h>

namespace symport {

const std::type_info& script_module_type() { return typeid(torch::jit::Module); }

c10::IValue script_module_object(const void* module) {
  return static_cast<const torch::jit::Module*>(module)->_ivalue();
}

}  // namespace symport
