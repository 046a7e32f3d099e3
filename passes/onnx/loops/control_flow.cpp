#include "passes/onnx/loops/control_flow.h"

#include "passes/onnx/rewriter.h"
#include "passes/onnx/simplify/match.h"

namespace symport::loops {
namespace {

void succeed(Value old, Value successor) {
  successor.set_name(old.name());
  if (old.as_dims()) successor.set_dims(*old.as_dims());
  old.replace_uses_with(successor);
}

Graph& with_carried_inputs(Graph& body, const std::vector<size_t>& carried) {
  Graph& narrower = body.model().new_subgraph();
  const auto keep = [&](Value input) { succeed(input, narrower.add_input(input.type())); };
  keep(body.inputs()[0]);
  keep(body.inputs()[1]);
  for (const size_t k : carried) keep(body.inputs()[k + 2]);
  for (Node* node : body.nodes()) node->move_before(narrower.end());
  narrower.set_outputs(body.outputs());
  body.set_outputs({});
  return narrower;
}

}  // namespace

bool is_loop(const Node& node) { return node.is("Loop") && !is_pinned(node); }
bool is_branch(const Node& node) { return node.is("If") && !is_pinned(node); }

bool Loop::has_positive_count() const {
  return !count() || provably_less(0, most_steps().value_or(0));
}

bool Loop::starts() const { return !condition() || is_always(condition(), true); }

std::optional<Dim> Loop::most_steps() const {
  if (!count() || !count().as_dims()) return std::nullopt;
  return count().as_dims()->front();
}

std::optional<Dim> Loop::steps() const {
  const bool goes_on =
      without_identities(proceed()) == body().inputs()[1] || is_always(proceed(), true);
  if (!starts() || !goes_on || !most_steps()) return std::nullopt;
  return max(*most_steps(), 0);
}

bool is_always(Value condition, bool truth) {
  return simplify::uniform_literal(without_identities(condition)) == (truth ? 1 : 0);
}

Value without_identities(Value value) {
  while (value.producer("Identity") && !is_pinned(*value.producer())) {
    value = value.producer()->input(0);
  }
  return value;
}

bool is_available(Builder& g, const Dim& size) {
  try {
    g.dims({size});
    return true;
  } catch (const ExportError&) {
    return false;
  }
}

void substitute(Value old, Value value, Node& place) {
  const bool says_more =
      old.type() != value.type() || (old.as_dims() && old.as_dims() != value.as_dims());
  // Identity takes no sequence before opset 14.
  if (!says_more || old.type().is_sequence) return old.replace_uses_with(value);
  Node& identity = place.graph().insert(place, "Identity", {value});
  identity.origin = place.origin;
  succeed(old, identity.add_output(old.type()));
}

Node& rebuild(Node& node, const std::vector<size_t>& outputs, const std::vector<size_t>& carried) {
  Values inputs{node.input(0)};
  Attributes attributes = std::exchange(node.attributes, {});
  if (node.is("Loop")) {
    inputs.push_back(node.input(1));
    for (const size_t k : carried) inputs.push_back(node.input(k + 2));
    attributes.set({"body", &with_carried_inputs(attributes.graph("body"), carried)});
  }
  Node& rebuilt = node.graph().insert(node, node.op(), inputs, std::move(attributes));
  rebuilt.origin = node.origin;
  for (const size_t k : outputs) succeed(node.output(k), rebuilt.add_output(node.output(k).type()));
  node.erase();
  return rebuilt;
}

void select_body_outputs(Node& node, const std::vector<size_t>& outputs) {
  const size_t first = node.is("Loop") ? 1 : 0;
  for (Graph* body : node.subgraphs()) {
    Values kept(body->outputs().begin(), body->outputs().begin() + first);
    for (const size_t k : outputs) kept.push_back(body->outputs().at(first + k));
    body->set_outputs(kept);
  }
}

}  // namespace symport::loops
