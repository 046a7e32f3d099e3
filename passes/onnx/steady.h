// Forms of single nodes that ONNX Runtime computes as PyTorch does, at a cost that a file should
// pay only where a run shows the need. `legalize` writes those that cost next to nothing.
#pragma once

#include <utility>
#include <vector>

#include "ir/graph.h"

namespace symport {

enum class Steadying : uint8_t {
  // Follows PyTorch's numbers where the runtime's kernel does not: in rounding, in NaN and
  // infinity, and on empty operands.
  Precise,
  // The results pass through nodes that the runtime's optimizer neither removes nor fuses across.
  Unfused,
};

bool has_steady_form(const Node& node, Steadying kind, int opset);

// For a legalized model that `spell_for_opset` has not seen, subgraphs included. It is legal again
// afterwards. A node may be given both kinds, and a kind that it lacks is ignored.
void steady(Model& model, int opset, const std::vector<std::pair<Node*, Steadying>>& choices);

}  // namespace symport
