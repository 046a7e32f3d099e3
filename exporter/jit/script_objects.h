// torch::jit::Module for code that must not pay for its headers.
#pragma once

#include <ATen/core/ivalue.h>

#include <typeinfo>

namespace symport {

const std::type_info& script_module_type();

// `module` points to a torch::jit::Module.
c10::IValue script_module_object(const void* module);

}  // namespace symport
