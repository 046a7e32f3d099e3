// The step that leaves a Python loop is in a trace twice: in the body, up to the test that ends the
// Loop, and again after it. See passes/aten/rolled_loops.h.
#pragma once

#include "exporter/lowering/lower.h"

namespace symport {

// Lets what follows each loop read the values that its body has computed, and not compute them
// again.
void share_last_steps(Graph& graph);

// A test whose answer the Loop's end is taken to prove, but that would be made on new random
// numbers; null if there is none.
const Node* find_redrawn_test(const Graph& graph, const Lowered& lowered);

}  // namespace symport
