// What the resolver notes on the nodes of a trace, beside the checks of lowering/lower.h. A mark
// goes with its node into an If, and two sides share a node only if they agree in its marks.
#pragma once

#include "exporter/trace/difference.h"
#include "exporter/verify/workbench.h"

namespace symport {

// On an escape that needs nothing more, however the paths are put together.
inline constexpr const char* kEnded = "ended";
// On the condition that the other side of an If computes again for itself: what it is there.
inline constexpr const char* kGiven = "given";
// On a branch that is to become an If, in each trace that passes it. The traces must share that
// node, since only one of them has explored its other side.
inline constexpr const char* kFork = "fork";
// On a branch on data that is no If, and that is asked once. Its other side is the same graph.
inline constexpr const char* kSameGraph = "same_graph";
// On a branch whose other side rejects the inputs.
inline constexpr const char* kRaises = "raises";
// On a branch in the step that leaves a rolled loop, whose other side would not leave.
inline constexpr const char* kLeaves = "leaves";
// What a node's translation took for granted.
inline constexpr const char* kCaveats = "caveats";

}  // namespace symport
