#pragma once

#include "passes/aten/vocabulary.h"

namespace symport::aten {

// The export fails for the attribute "reason", unless the node is in a branch that is never taken.
inline constexpr const char* kRefusal = "symport::refusal";

inline void refuse(const Writer& out, const std::string& reason) {
  out.node(kRefusal, {}, {{"reason", reason}}).add_output({DType::Int64, {}});
}

// The first one in the node's subgraphs; null if there is none.
inline Node* refusal_inside(const Node& node) {
  Node* first = nullptr;
  for (const Graph* body : node.subgraphs()) {
    walk(*body, [&](Node& inner) {
      if (!first && inner.is(kRefusal)) first = &inner;
    });
  }
  return first;
}

}  // namespace symport::aten
