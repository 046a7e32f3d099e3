// Memory that two values may share, where only a run can tell: the result of a branch may be its
// input, and a list that has grown may hold a tensor that is still in use.
#pragma once

#include <functional>

#include "ir/graph.h"

namespace symport::aten {

// On an operator: the inputs whose memory its results may share, or that it puts into its list.
inline constexpr const char* kMayShare = "may_share";
// On an operator that writes to its first input, if that is a list or a dict.
inline constexpr const char* kEdits = "edits";

// Puts a refusal before each write that another value may or may not show, if that one is read
// afterwards. `root` gives the value whose memory a value is known to be part of.
void refuse_uncertain_writes(Graph& graph, const std::function<Value(Value)>& root);

}  // namespace symport::aten
