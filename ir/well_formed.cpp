#include "ir/well_formed.h"

#include <algorithm>

namespace symport {
namespace {

// The first node that reads a value which it cannot see; null if there is none.
const Node* find_fault(const Graph& graph, std::vector<bool>& is_visible) {
  Values defined = graph.inputs();
  const auto sees = [&](const Values& values) {
    return std::ranges::all_of(values,
                               [&](Value x) { return !x || x.constant() || is_visible[x.id()]; });
  };
  for (const Value input : defined) is_visible[input.id()] = true;
  for (const Node* node = graph.first(); node; node = node->next()) {
    if (!sees(node->inputs()) || &node->graph() != &graph) return node;
    for (const Graph* body : node->subgraphs()) {
      if (const Node* fault = find_fault(*body, is_visible)) return fault;
    }
    for (const Value output : node->outputs()) {
      is_visible[output.id()] = true;
      defined.push_back(output);
    }
  }
  for (const Value output : graph.outputs()) {
    if (!sees({output})) return output.uses().front().node;
  }
  for (const Value value : defined) is_visible[value.id()] = false;
  return nullptr;
}

}  // namespace

const Node* find_ill_formed(const Model& model) {
  std::vector<bool> is_visible(model.value_count());
  return find_fault(model.graph(), is_visible);
}

void expect_well_formed(const Model& model, std::string_view stage) {
  if (const Node* fault = find_ill_formed(model)) {
    fail("After {}, {}{} reads a value that is not computed before it. This is a fault of symport.",
         stage, fault->op(), fault->origin ? " at " + to_string(fault->origin->location) : "");
  }
}

}  // namespace symport
