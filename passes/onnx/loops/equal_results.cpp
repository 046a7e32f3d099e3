// Outputs of Ifs and carried values that are another value by a new name.
#include <algorithm>
#include <map>
#include <set>

#include "passes/onnx/loops/control_flow.h"
#include "passes/onnx/loops/loops.h"

namespace symport::loops {
namespace {

bool forward(Value old, Value value, Node& place) {
  if (old.uses().empty()) return false;
  substitute(old, value, place);
  return true;
}

bool forward_in_branch(Node& node) {
  const std::vector<Graph*> sides = node.subgraphs();
  std::map<std::pair<size_t, size_t>, Value> firsts;
  bool changed = false;
  for (size_t k = 0; k < node.outputs().size(); ++k) {
    const Value a = without_identities(sides[0]->outputs()[k]);
    const Value b = without_identities(sides[1]->outputs()[k]);
    const Value first = firsts.try_emplace({a.id(), b.id()}, node.output(k)).first->second;
    // What both sides see comes from outside them.
    const Value same = a == b ? a : first;
    if (same != node.output(k)) changed |= forward(node.output(k), same, after(node));
  }
  return changed;
}

// The step of an induction: what is equal at the end of a step, if two values are at its start.
class Equalities {
 public:
  Equalities(Value a, Value b) : known_{key(a, b)} {}

  bool holds(Value a, Value b) {
    a = without_identities(a);
    b = without_identities(b);
    if (a == b || known_.contains(key(a, b))) return true;
    const Node* node = a.producer();
    if (!node || node != b.producer() || !is_branch(*node)) return false;
    const auto on_side = [&](const Graph* side) {
      return holds(side->outputs()[a.output_index()], side->outputs()[b.output_index()]);
    };
    return std::ranges::all_of(node->subgraphs(), on_side) && known_.insert(key(a, b)).second;
  }

 private:
  static std::pair<size_t, size_t> key(Value a, Value b) {
    return {std::min(a.id(), b.id()), std::max(a.id(), b.id())};
  }

  std::set<std::pair<size_t, size_t>> known_;
};

bool forward_in_loop(const Loop& loop) {
  bool changed = false;
  const auto forward_carried = [&](size_t k, Value inside, Value outside) {
    changed |= forward(loop.current(k), inside, first_of(loop.body()));
    changed |= forward(loop.result(k), outside, after(loop.node()));
  };
  std::map<size_t, std::vector<size_t>> kept;  // by initial value
  for (size_t k = 0; k < loop.carried_count(); ++k) {
    const Value initial = without_identities(loop.initial(k));
    const Value next = without_identities(loop.next(k));
    if (next == loop.current(k) || next == initial) {
      forward_carried(k, loop.initial(k), loop.initial(k));
      continue;
    }
    std::vector<size_t>& others = kept[initial.id()];
    const auto twin = std::ranges::find_if(others, [&](size_t j) {
      return Equalities(loop.current(j), loop.current(k)).holds(loop.next(j), next);
    });
    if (twin == others.end()) {
      others.push_back(k);
    } else {
      forward_carried(k, loop.current(*twin), loop.result(*twin));
    }
  }
  return changed;
}

// Inner nodes first, so that a value which is passed through a whole nest is found at once.
bool forward_in(Graph& graph) {
  bool changed = false;
  for (Node* node : graph.nodes()) {
    if (!is_loop(*node) && !is_branch(*node)) continue;
    for (Graph* body : node->subgraphs()) changed |= forward_in(*body);
    changed |= is_loop(*node) ? forward_in_loop(Loop(*node)) : forward_in_branch(*node);
  }
  return changed;
}

}  // namespace

bool forward_equal_results(Model& model) { return forward_in(model.graph()); }

}  // namespace symport::loops
