// ONNX Runtime's own fused operators. They are a spelling: until the file is written, the graph has
// the standard ones, which the reference kernels verify.
#pragma once

#include "ir/graph.h"

namespace symport::targets {

// In a node's metadata: an output that nothing uses is left out of the file.
inline constexpr char kOmitsUnusedKey[] = "symport.omits_unused";

// Whether legalization is to leave the node to `write_fused_operators`, whatever the opset.
bool may_become_fused(const Node& node);

// The nodes that fit none of those operators are left, and need legalizing.
void write_fused_operators(Model& model);

}  // namespace symport::targets
