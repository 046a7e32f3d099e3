#pragma once

#include <optional>

#include "ir/graph.h"

namespace symport {

// The elements of a node's only output, where it is arithmetic on sizes. They are constants unless
// the output is int64.
std::optional<Shape> known_contents(const Node& node);

}  // namespace symport
