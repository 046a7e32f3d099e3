#pragma once

#include "bindings/bindings.h"

namespace symport {

// Runs the step when this thread's innermost scope ends, and again if an interrupt cuts it short.
void defer(py::object step);

void bind_scope(py::module_& module);

}  // namespace symport
