#include "passes/onnx/flatten_branches.h"

#include <algorithm>
#include <unordered_set>

namespace symport {
namespace {

constexpr int kDeepestNest = 8;
constexpr const char* kThen = "then_branch";
constexpr const char* kElse = "else_branch";

int depth_of(const Node& node) {
  if (!node.is("If")) return 0;
  int inside = 0;
  for (const Graph* body : node.subgraphs()) {
    for (const Node* inner : body->nodes()) inside = std::max(inside, depth_of(*inner));
  }
  return inside + 1;
}

Value unary(Node& before, const char* op, Value input) {
  return before.graph().insert(before, op, {input}).add_output(input.type());
}

// A body must compute its own results.
Graph& passing_on(Model& model, const Values& values) {
  Graph& body = model.new_subgraph();
  for (const Value value : values) body.add_output(unary(body.end(), "Identity", value));
  return body;
}

// Nothing reads it but as a condition, which is then false.
Value blank_like(Model& model, Value value) {
  const size_t count = value.rank() == 0 ? 1 : 0;
  return model.constant(Tensor::from_integers(value.dtype(), Ints(value.rank(), 0), Ints(count)));
}

// The body's results where the condition holds, and blanks elsewhere.
Values only_if(Node& before, Value condition, Graph& body) {
  Model& model = body.model();
  Values blanks;
  for (const Value result : body.outputs()) blanks.push_back(blank_like(model, result));
  Node& node = before.graph().insert(before, "If", {condition},
                                     {{kThen, &body}, {kElse, &passing_on(model, blanks)}});
  node.origin = before.origin;
  for (const Value result : body.outputs()) {
    Type type = result.type();
    for (Dim& size : type.shape) size = model.dims.fresh();
    node.add_output(std::move(type));
  }
  return node.outputs();
}

// What the nodes before `inner` compute for it and for those after it.
Values crossing(const Node& inner) {
  Values read;
  for (const Node* node = &inner; node; node = node->next()) {
    std::ranges::copy(node->inputs(), std::back_inserter(read));
    std::ranges::copy(captured_values(*node), std::back_inserter(read));
  }
  std::ranges::copy(inner.graph().outputs(), std::back_inserter(read));
  std::unordered_set<const Node*> earlier;
  for (const Node* node = inner.previous(); node; node = node->previous()) earlier.insert(node);
  std::unordered_set<Value> seen;
  std::erase_if(read, [&](Value x) {
    return !x || !earlier.contains(x.producer()) || !seen.insert(x).second;
  });
  return read;
}

// Moves `inner` out of its body, which is a side of `outer`, along with all that is before it.
bool lift(Node& outer, Node& inner) {
  Graph& side = inner.graph();
  Model& model = side.model();
  const Values values = crossing(inner);
  const auto is_tensor = [](Value x) { return x.type().is_known_tensor(); };
  if (!std::ranges::all_of(values, is_tensor) || !std::ranges::all_of(inner.outputs(), is_tensor) ||
      inner.input(0).rank() != 0)
    return false;

  const Value holds = unary(inner, "Identity", inner.input(0));
  const Value fails = unary(inner, "Not", inner.input(0));
  Graph& head = model.new_subgraph();
  std::unordered_set<const Node*> moved;
  while (side.first() != &inner) {
    side.first()->move_before(head.end());
  }
  walk(head, [&](const Node& node) {
    moved.insert(&node);
    for (Graph* body : node.subgraphs()) moved.insert(&body->end());
  });
  moved.insert(&head.end());
  head.set_outputs(values);
  head.add_output(holds);
  head.add_output(fails);
  const bool is_then = &side == &outer.attributes.graph(kThen);
  const Values lifted =
      only_if(outer, is_then ? outer.input(0) : unary(outer, "Not", outer.input(0)), head);
  for (size_t i = 0; i < values.size(); ++i) {
    for (const Use& use : std::vector(values[i].uses())) {
      if (!moved.contains(use.node)) use.node->set_input(use.index, lifted[i]);
    }
  }

  const Values first = only_if(outer, lifted[values.size()], inner.attributes.graph(kThen));
  inner.attributes.set({kThen, &inner.attributes.graph(kElse)});
  inner.attributes.set({kElse, &passing_on(model, first)});
  inner.set_input(0, lifted.back());
  inner.move_before(outer);
  for (size_t i = 0; i < first.size(); ++i) {
    Type type = first[i].type();
    for (Dim& size : type.shape) size = model.dims.fresh();
    inner.output(i).set_type(std::move(type));
  }
  return true;
}

// After a lift, a result of a body may be a value from outside it.
void compute_own_results(Graph& body) {
  for (size_t i = 0; i < body.outputs().size(); ++i) {
    const Value result = body.outputs()[i];
    if (!result.producer() || &result.producer()->graph() != &body)
      body.end().set_input(i, unary(body.end(), "Identity", result));
  }
}

Node* too_deep_inside(const Node& outer) {
  for (const Graph* body : outer.is("If") ? outer.subgraphs() : std::vector<Graph*>()) {
    for (Node* inner : body->nodes()) {
      if (depth_of(*inner) >= kDeepestNest) return inner;
    }
  }
  return nullptr;
}

bool flatten(Graph& graph) {
  bool is_changed = false;
  for (Node* node = graph.first(); node;) {
    Node* const inner = too_deep_inside(*node);
    Node* const before = node->previous();
    if (inner && lift(*node, *inner)) {
      is_changed = true;
      node = before ? before->next() : graph.first();
    } else {
      node = node->next();
    }
  }
  return is_changed;
}

}  // namespace

void flatten_branches(Model& model) {
  bool is_changed = flatten(model.graph());
  walk(model.graph(), [&](const Node& node) {
    if (node.is("Loop")) is_changed |= flatten(node.attributes.graph("body"));
  });
  if (!is_changed) return;
  walk(model.graph(), [](const Node& node) {
    for (Graph* body : node.is("If") ? node.subgraphs() : std::vector<Graph*>())
      compute_own_results(*body);
  });
}

}  // namespace symport
