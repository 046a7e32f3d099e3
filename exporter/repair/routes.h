#pragma once

#include "exporter/workbench.h"

namespace symport {

// Each side of a branch was traced with the later branches as in the example. This traces the
// program with several on their other sides at once, and raises KeepSidesApart unless the grafted
// trace does the same. Each such run is made on the first of the probes that it can take.
void check_routes(Workbench& bench, const Trace& grafted, const std::vector<Probe>& probes);

}  // namespace symport
