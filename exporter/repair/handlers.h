#pragma once

#include "exporter/workbench.h"

namespace symport {

// `try` and `except` choose between two ways as a branch does, but no answer can be forced there.
void warn_of_handlers(Workbench& bench, const Trace& trace);

}  // namespace symport
