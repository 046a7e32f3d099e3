#pragma once

#include "ir/graph.h"

namespace symport {

// Code that is written for given sizes often drops the axes of size 1 and puts them back, so its
// runs differ in their reshapes. This leaves at most one for each chain that ends in literal sizes.
// No node is erased.
void shorten_reshapes(Graph& graph);

}  // namespace symport
