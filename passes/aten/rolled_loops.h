// A Python loop in an ATen-level graph: a kLoop whose body is one step, recorded on fresh inputs.
//
// The kLoop holds the steps that come back to the loop's head. The step that leaves is recorded
// after it, as ordinary code, so a way out has its own results and its own continuation. In the
// body, a way out only ends the kLoop and leaves the carried values as they were at the head.
// The body may have further outputs, which are the values that they had in the step that left.
#pragma once

#include "passes/aten/vocabulary.h"

namespace symport::aten {

// On the kLoop: which Python loop it is. kCarried names its first carried values, as the program
// does.
inline constexpr const char* kRolled = "rolled";
inline constexpr const char* kCarried = "carried";
// On one that may have ways out that are not marked yet.
inline constexpr const char* kMayHaveExits = "may_have_exits";
// On one whose body the trace did not finish, so that nothing is known of the next values.
inline constexpr const char* kUnfinished = "unfinished";

// (condition): the loop ends here unless it holds.
inline constexpr const char* kStayIf = "symport::stay_if";
// On an escape in a body: the loop ends unless the value is as this says.
inline constexpr const char* kStays = "stays";
// (tensor): some step writes to its memory, though this one may not.
inline constexpr const char* kMayWrite = "symport::may_write";

// (result, recomputed): one of those further outputs, in place of the same value computed again.
inline constexpr const char* kLastValue = "symport::last_value";

// (condition): the same, as a node that a run of the graph can steer.
inline constexpr const char* kSteered = "symport::steered";

inline bool is_rolled(const Node& node) { return node.attributes.has(kRolled); }

}  // namespace symport::aten
