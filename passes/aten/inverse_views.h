// Views as functions, and their inverses. A view here is an output of a node that has kAliases, or
// a piece that kUnpack takes from such an output.
#pragma once

#include "ir/graph.h"

namespace symport {

// Takes the same view of another base, before `place`.
Value replay_view(Value view, Value base, Node& place);

// What `base` holds once `contents` is written through the view. For a piece of a list, the base
// is that of the list.
Value write_through_view(Value view, Value base, Value contents, Node& place);

// Whether two of the view's elements may be one in memory.
bool may_overlap_itself(Value view);

}  // namespace symport
