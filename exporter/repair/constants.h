#pragma once

#include "exporter/workbench.h"

namespace symport {

// Replaces each constant that differs in other runs of the same structure by the arithmetic that
// explains it: on a value that escaped, or on the size of a tensor. Refuses if one is unexplained.
// Returns the escapes that it used. If the runs differ in `index` alone, a table may serve too.
std::set<const Escape*> repair_constants(Trace& trace, const std::vector<Trace>& others,
                                         Strings& repairs, const Escape* index = nullptr);

}  // namespace symport
