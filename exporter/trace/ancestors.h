#pragma once

#include <unordered_set>

#include "ir/graph.h"

namespace symport {

// Its inputs, less one of which it takes only the sizes or the type.
Values read_for_elements(const Node& node);

// The values and all that they are computed from. What is in `found` already is not looked behind,
// and without `through_sizes` neither is a tensor's size.
void add_ancestors(Values pending, std::unordered_set<Value>& found, bool through_sizes = true);

bool follows_inputs(Value value, bool through_sizes = true);

// The node whose body the graph is; null for a model's own graph.
const Node* owner_of(const Graph& graph);

}  // namespace symport
