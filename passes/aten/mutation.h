#pragma once

#include "ir/graph.h"

namespace symport {

// Rewrites an ATen-level graph so that no node writes to its inputs. Each write goes back through
// the views that led to it, and a view of memory that has changed since is taken again when it is
// next read. The nodes that stay keep their output values.
void remove_mutation(Graph& graph);

}  // namespace symport
