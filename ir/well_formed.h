#pragma once

#include "ir/graph.h"

namespace symport {

// Raises unless each node reads only constants and what comes before it in its own graph or an
// enclosing one. `stage` is what last changed the graph.
void expect_well_formed(const Model& model, std::string_view stage);

}  // namespace symport
