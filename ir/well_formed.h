#pragma once

#include "ir/graph.h"

namespace symport {

// The first node that reads anything but constants and what comes before it in its own graph or an
// enclosing one; null if there is none.
const Node* find_ill_formed(const Model& model);
// Raises if there is one. `stage` is what last changed the graph.
void expect_well_formed(const Model& model, std::string_view stage);

}  // namespace symport
