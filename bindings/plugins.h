#pragma once

#include "bindings/bindings.h"
#include "symbolics/registry.h"

namespace symport {

// The built-in symbolics, and those of the plug-ins that Python has loaded.
Registry& process_registry();

void bind_plugins(py::module_& module);

}  // namespace symport
