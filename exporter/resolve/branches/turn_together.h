// A trace for each side makes many branches cost quadratically. Where they are short and do not
// depend on each other, one trace that turns them all shows every other side.
#pragma once

#include "exporter/resolve/branches/graft.h"
#include "exporter/resolve/prove.h"

namespace symport {

// By the index of their guards. A fork that carries nothing has the same graph on both sides.
std::map<size_t, Fork> turn_together(Workbench& bench, GuardedPath& path,
                                     const std::vector<Standing>& standings);

}  // namespace symport
