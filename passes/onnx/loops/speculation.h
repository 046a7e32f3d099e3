#pragma once

#include "ir/graph.h"

namespace symport::loops {

// Whether the node may run where the model would not have reached it: the types of its inputs prove
// that it cannot raise, and that the types of its outputs are true.
bool may_speculate(const Node& node);

}  // namespace symport::loops
