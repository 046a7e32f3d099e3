#pragma once

#include "ir/graph.h"

namespace symport::targets {

// ONNX Runtime multiplies by a packed copy of a weight. For a single row, a wide weight is read a
// fifth faster as it is stored, and a table that is also looked up is still there in that form. So
// a decoder's tied head gets a branch for one token, in which the table does not look constant.
void add_single_token_heads(Model& model);

}  // namespace symport::targets
