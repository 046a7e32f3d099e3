#pragma once

#include "exporter/lowering/lower.h"
#include "exporter/trace/tensors.h"

namespace symport {

// Forgets each tensor that forward replaces, unread, by one that follows only sizes, such as a
// table for a longer input. The two sides of a branch then need not agree in those.
void drop_caches(Trace& trace);

// Removes the outputs for what forward wrote to the model, where no later call would read it.
// What a later call would read is refused, or with `as_io` stays an output and gains an input.
// Returns the initial values of those inputs.
AtenTensors settle_state(Lowered& lowered, const Trace& trace, bool as_io);

}  // namespace symport
