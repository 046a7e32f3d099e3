#include "passes/onnx/rewriter.h"

#include <algorithm>

#include "ir/shape_rules/families.h"
#include "kernels/evaluate.h"

namespace symport {
namespace {

bool is_dead(const Node& node) {
  return std::ranges::all_of(node.outputs(), [](Value value) { return value.uses().empty(); });
}

// Erases what computed these values if nothing needs it now, so that rules can trust use counts.
void release(Values values) {
  while (!values.empty()) {
    Node* const node = values.back() ? values.back().producer() : nullptr;
    values.pop_back();
    if (!node || node->is_erased() || !is_dead(*node)) continue;
    values.insert(values.end(), node->inputs().begin(), node->inputs().end());
    node->erase();
  }
}

// All that two true types of one value say.
Type combined(Type first, const Type& second) {
  if (first.dtype == DType::Undefined) first.dtype = second.dtype;
  if (!first.has_shape) return {first.dtype, second.shape, second.has_shape, second.is_sequence};
  if (first.is_sequence || first.shape.size() != second.shape.size()) return first;
  for (size_t i = 0; i < first.shape.size(); ++i) {
    first.shape[i] = shape_rules::simpler(first.shape[i], second.shape[i]);
  }
  return first;
}

}  // namespace

void rewrite(Model& model, const RewriteRule& rule, int most_sweeps) {
  erase_dead_nodes(model.graph());
  for (bool changed = true; changed && most_sweeps > 0; --most_sweeps) {
    changed = Rewriter(model).sweep(rule);
    erase_dead_nodes(model.graph());
  }
}

bool is_pinned(const Node& node) {
  return node.kernel || !node.metadata.empty() || !node.is_standard();
}

Rewriter::Rewriter(Model& model) : Builder(model.graph(), evaluate_constants) {}

bool Rewriter::sweep(Graph& graph, const RewriteRule& rule) {
  results_.insert(graph.outputs().begin(), graph.outputs().end());
  bool changed = false;
  for (Node* node : graph.nodes()) {
    if (!node->is_erased()) changed |= visit(*node, rule);
  }
  return changed;
}

bool Rewriter::visit(Node& node, const RewriteRule& rule) {
  insert_before(node);
  bool changed = false;
  for (Graph* inner : node.subgraphs()) {
    enter(*inner);
    changed |= sweep(*inner, rule);
    leave();
  }
  if (is_pinned(node)) {
    for (const Value output : node.outputs()) note_sizes(output);
    return changed;
  }
  set_origin(node.origin);
  changed |= rule(*this, node);
  // Two Identities may differ in their types, which are all that they are for.
  if (node.is_erased() || node.is("Identity")) return changed;
  const Node* same = adopt(node);
  return (same && replace(node, same->outputs())) || changed;
}

// What is known inside a branch or a loop may be false where that does not run.
bool Rewriter::may_retype(Value value, const Graph& graph) const {
  const Node* producer = value.producer();
  return producer && &producer->graph() == &graph && !results_.contains(value);
}

bool Rewriter::replace(Node& node, const Values& values) {
  if (node.is("Identity") && values.front() == node.input(0)) {
    const bool declares_result =
        results_.contains(node.output()) && node.output().type() != values.front().type();
    if (declares_result && !may_retype(values.front(), node.graph())) return false;
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (!node.output(i).uses().empty()) hand_over(node.output(i), values.at(i));
  }
  release(node.outputs());
  return true;
}

void Rewriter::hand_over(Value old, Value value) {
  const bool is_result = results_.contains(old);
  if (old.type() != value.type()) {
    if (may_retype(value, old.producer()->graph())) {
      value.set_type(is_result ? old.type() : combined(old.type(), value.type()));
    } else if (is_result) {
      value = typed_op("Identity", {value}, {}, {old.type()}).output();
    }
  }
  if (is_result) results_.insert(value);
  old.replace_uses_with(value);
}

bool Rewriter::rewire(Node& node, const Values& inputs) {
  Values old = node.inputs();
  node.set_inputs(inputs);
  release(std::move(old));
  return true;
}

}  // namespace symport
