#pragma once

#include <string>

#include "ir/graph.h"

namespace symport {

// A graph as text, for people and for tests. Values are numbered in order of appearance:
//
//   graph(%x: float32[batch, 4]) {
//     %0: float32[4, batch] = Transpose(%x) {perm=[1, 0]}
//     return %0
//   }
std::string to_text(const Graph& graph);

}  // namespace symport
