#pragma once

#include "exporter/lowering/lower.h"

namespace symport {

// Lowers one call to a node that symport's runtime library runs by calling PyTorch.
struct CustomNodes {
  CallContext& context;
  const Registry& registry;
  const LoweringHooks& hooks;
  const Call& call;
  // The user's rule and kernel for the call, or our own.
  const Entry& entry;

  // One for each of the call's result slots. `declared` is what a symbolic said of them.
  Types result_types(const Types& declared = {}) const;
  Node& emit(const Types& types) const;
};

// The nodes of the graph being built that come after `last`, which is null for all of them.
std::vector<Node*> nodes_after(const Builder& g, const Node* last);

// The values' types, with the axes left open that need a symbol made since `first_new`.
Types declared_types(const Values& values, int first_new);

// Whether the type says all that a file declares.
bool is_complete(const Type& type);

}  // namespace symport
