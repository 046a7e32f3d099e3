// A graph with rolled loops, against traces in which those are written out.
#pragma once

#include "exporter/verify/compiled.h"

namespace symport {

// For a test on data that ends a loop, few inputs would do so in a chosen step. So the model and
// the graph are both told to leave in the first step, the second and the third. Raises Mismatch.
void examine_early_exits(Workbench& bench, Path& path);

// Where random numbers or ties lead the graph another way than PyTorch: whether it gives what the
// steps that it takes give when they are written out. `written_out` is a trace on the probe.
bool repeats_its_steps(Workbench& bench, const Compiled& rolled, const Path& written_out);

}  // namespace symport
