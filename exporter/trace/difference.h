#pragma once

#include <unordered_map>

#include "exporter/trace/trace.h"

namespace symport {

// On the nodes that a repair adds. What they compute matches any constant.
inline constexpr const char* kRepair = "repair";

// On an escape that an If or a check tests, so that its condition matters as an output does.
inline constexpr const char* kDecisive = "decisive";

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

// The operands of each pair of `tests`, which are escapes of the two, count as outputs do.
using Tests = std::vector<std::pair<Node*, const Node*>>;
Difference compare_traces(const Trace& first, const Trace& second, const Tests& tests = {});

// One way through a trace whose branches have become Ifs.
struct Route {
  std::vector<Node*> tests;                             // the escapes of kind Branch that it passes
  std::vector<bool> answers;                            // to each of those
  std::unordered_map<const Node*, const Graph*> sides;  // the body that it takes of each If
};

// Whether a run that was given the route's answers did what the grafted trace does along it.
bool takes_route(const Trace& grafted, const Route& route, const Trace& run);

// Whether the nodes are the same operator or constant, whatever their inputs are.
bool is_same_kind(const Node& a, const Node& b);

// Whether `a` was recorded before `b`. A node without results counts as last.
bool is_earlier(const Node& a, const Node& b);

// A reshape or the like that copies in one of the runs only; null if there is none.
const Node* view_or_copy(const Trace& first, const Trace& second);
bool may_view_or_copy(const Node& node);

// The branch of a trace that comes after so many others; null if there is none.
const Escape* branch_at(const Trace& trace, size_t ordinal);

// The value of a constant node or a constant tensor; nothing for any other value.
std::optional<Tensor> literal_of(Value value);

}  // namespace symport
