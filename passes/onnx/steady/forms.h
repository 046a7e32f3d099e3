// The steady forms, and the choice of the nodes that get one whatever a run shows.
#pragma once

#include <unordered_set>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {

using Nodes = std::unordered_set<Node*>;

bool has_precise_form(const Node& node, int opset);
// Gives the node's outputs, in nodes that may need legalizing.
Values precise_form(const Site& site);

// Whether ONNX Runtime would compute the node's float16 results in float32, and hand them on so.
bool skips_rounding(const Node& node);

bool can_fence(Value value);
// Makes all users read a copy, which ONNX Runtime's optimizer takes for a computation of its own.
void fence(Value value);

// These two look at a legal model, and write the forms that cost next to nothing. The first says
// whether the model needs legalizing again.
bool refine_sensitive_nodes(Model& model, int opset);
void fence_wrong_fusions(Model& model);
// The float16 results whose rounding decides a comparison, an index or a whole number.
void round_where_it_shows(Model& model);

}  // namespace symport::legal
