#pragma once

#include "exporter/trace/difference.h"
#include "exporter/verify/workbench.h"

namespace symport {

// Replaces each constant that differs in other runs of the same structure by the arithmetic that
// explains it: on a number that escaped, or on the size of a tensor. Gives the user of the first
// that nothing explains; null if there is none.
const Node* repair_constants(Trace& trace, const std::vector<Trace>& others, Strings& repairs);

// How a run along the same path differs, in its results or in what any branch tests.
Difference compare_runs(const Trace& trace, const Trace& other);

}  // namespace symport
