// Each branch is decided with the later ones as in the example. Here several go their other way at
// once, which shows what they do only together.
#pragma once

#include "exporter/workbench.h"

namespace symport {

// On the escape of a branch on data that is no If. Its other side changes nothing, in which case
// the attribute is the branch's instruction, or else raises.
inline constexpr const char* kHarmless = "harmless";
inline constexpr const char* kRaises = "raises";

// Traces the program along other routes, each on the first of the probes that can take it. If one
// is not as in the finished trace, this raises TraceAgain where a branch that seemed harmless may
// be the cause, and otherwise KeepSidesApart. Without `shares_branches`, every combination of Ifs
// was a path of its own.
void check_routes(Workbench& bench, const Trace& finished, const std::vector<Probe>& probes,
                  bool shares_branches);

}  // namespace symport
