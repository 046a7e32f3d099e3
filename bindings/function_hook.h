#pragma once

#include "bindings/bindings.h"

namespace symport {

void bind_function_hook(py::module_& module);

}  // namespace symport
