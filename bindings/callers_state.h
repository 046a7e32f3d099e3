#pragma once

#include "bindings/bindings.h"

namespace symport {

void bind_callers_state(py::module_& module);

}  // namespace symport
