// Finding a run of the other side of a branch.
#pragma once

#include "exporter/resolve/policy.h"
#include "exporter/resolve/prove.h"

namespace symport {

struct SideRun {
  // Joinable if it runs to the end, and else Rejects, Raises, Leaves, Repeats or Unknown.
  OtherSide kind = OtherSide::Unknown;
  std::unique_ptr<Path> path = {};
  bool is_natural = false;  // its sizes take it that way with no answer forced
};

// As far as it can, the run takes the later branches as this path does.
SideRun find_other_side(Workbench& bench, GuardedPath& path, const std::vector<Standing>& standings,
                        size_t index);

// Whether the branch decides if a loop takes another step, and the loop has no end in sight.
// `is_nested`: the path is the other side of a test at the same instruction.
bool ends_open_loop(const Trace& trace, const Escape& branch, const Trace& other, bool is_nested);

// Whether it changes how many steps a loop takes, and those are too many for an If each.
bool leaves_long_loop(const Trace& trace, const Escape& branch, const Trace& other);

}  // namespace symport
