// Gives each guard of a trace its ending. The evidence is from prove.h, fixed_values.h, branches/
// and fit/, the verdict from policy.h, and what it changes from edits.h and branches/graft.h.
#pragma once

#include <variant>

#include "exporter/resolve/refusal.h"

namespace symport {

// A run of the other side of a branch that is now in an If, or was the same graph.
struct SideProbe {
  Probe probe;
  Forced route;
  bool is_natural;       // the probe takes that side with no answer forced
  uint64_t instruction;  // of the branch
};

struct Resolution {
  Lowered lowered;  // of the trace with its Ifs and checks
  std::vector<SideProbe> sides = {};
  bool has_ifs = false;  // or rolled loops: the graph is more than any one trace
  // What the checks that every input passes leave of the sizes.
  std::vector<Condition> required = {};
};

// If the plan will not do, the result is void, and Workbench::next_plan has a better one.
std::variant<Resolution, Refusal> resolve(Workbench& bench, Path& path);

}  // namespace symport
