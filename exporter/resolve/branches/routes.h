// Each branch is decided with the later ones as in the example. Here several go their other way at
// once, which shows what they do only together.
#pragma once

#include "exporter/resolve/marks.h"

namespace symport {

// Traces the program along other routes, each on the first of the probes that can take it. Gives
// a branch of the first that is not as in the finished trace; null if all are.
const Node* find_other_route(Workbench& bench, const Trace& finished,
                             const std::vector<Probe>& probes);

}  // namespace symport
