// The passes over Loop and If nodes. Those that give a bool say whether they changed the model.
#pragma once

#include "ir/graph.h"

namespace symport::loops {

// Hands the uses of an If's output, or of a carried value, to another value that it always equals.
bool forward_equal_results(Model& model);

// Erases dead code, also where it is an output of an If, a carried value or a scan output.
bool erase_dead_results(Model& model);

// Where each step writes to a part of a carried buffer, which copies all of it, collects the parts
// and writes them once after the loop. It knows the writes as the symbolics spell them, so it runs
// before they are simplified. One call does one level of a nest, and leaves dead code.
bool defer_writes(Model& model, int target_opset);

// Loop-invariant code motion. The Identities that it leaves in a body state types, and must stay.
bool hoist_invariants(Model& model);

// Makes the types of scan outputs true also where the loop takes no step. A Reshape that a
// symbolic adds for this does not last, as by the types it changes nothing.
void restore_scan_sizes(Model& model);

}  // namespace symport::loops
