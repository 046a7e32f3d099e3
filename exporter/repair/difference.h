#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace symport {

// On the nodes that a repair adds. What they compute matches any constant.
inline constexpr const char* kRepair = "repair";

// How two traces of one program differ in what their outputs depend on.
struct Difference {
  // A constant, as one node uses it.
  struct Constant {
    Node* user;
    size_t index;
    Value other;
  };

  // The earliest node of the first trace that has no counterpart; null if the structure is the
  // same.
  const Node* structure = nullptr;
  std::vector<Constant> constants;
  // The second trace's value for each of the first's.
  std::unordered_map<Value, Value> counterparts;

  bool empty() const { return !structure && constants.empty(); }
};

Difference compare_traces(Graph& first, const Graph& second);

// The value of a constant node or a constant tensor; nothing for any other value.
std::optional<Tensor> literal_of(Value value);

}  // namespace symport
