#pragma once

#include "bindings/bindings.h"

namespace symport {

struct Extensions;

// Makes an export use the Python symbolics, shape rules and kernels that symport._custom.symbolics
// finds.
void add_python_symbolics(Extensions& extensions, int opset);

void bind_symbolics(py::module_& module);

}  // namespace symport
