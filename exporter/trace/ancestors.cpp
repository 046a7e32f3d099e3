#include "exporter/trace/ancestors.h"

#include <algorithm>

namespace symport {

Values read_for_elements(const Node& node) {
  const std::string& op = node.op();
  Values inputs = node.inputs();
  if (inputs.empty()) return inputs;
  if (op == "aten::size" || op == "aten::numel" || op.starts_with("aten::new_") ||
      op.ends_with("_like"))
    inputs.erase(inputs.begin());
  if (op.starts_with("aten::") && op.ends_with("_as")) inputs.pop_back();
  return inputs;
}

void add_ancestors(Values pending, std::unordered_set<Value>& found, bool through_sizes) {
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!value || !found.insert(value).second || !value.producer()) continue;
    const Values& inputs = value.producer()->inputs();
    for (const Values& more : {through_sizes ? inputs : read_for_elements(*value.producer()),
                               captured_values(*value.producer())}) {
      pending.insert(pending.end(), more.begin(), more.end());
    }
  }
}

bool follows_inputs(Value value, bool through_sizes) {
  std::unordered_set<Value> sources;
  add_ancestors({value}, sources, through_sizes);
  return std::ranges::any_of(sources, [](Value x) { return !x.producer() && !x.constant(); });
}

const Node* owner_of(const Graph& graph) {
  if (&graph == &graph.model().graph()) return nullptr;
  return find_node(graph.model().graph(), [&](const Node& node) {
    return std::ranges::count(node.subgraphs(), &graph) > 0;
  });
}

}  // namespace symport
