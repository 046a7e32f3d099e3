// Liveness that follows each output of a Loop or an If by itself. A carried value that feeds only
// itself has uses, so use counts cannot find it.
#include <algorithm>
#include <unordered_map>

#include "passes/onnx/loops/control_flow.h"
#include "passes/onnx/loops/loops.h"

namespace symport::loops {
namespace {

class Liveness {
 public:
  explicit Liveness(const Model& model) : is_live_(model.value_count()) {
    walk(model.graph(), [&](Node& node) {
      if (!is_loop(node)) return;
      const Loop loop(node);
      for (size_t k = 0; k < loop.carried_count(); ++k) results_[loop.current(k)] = loop.result(k);
    });
    need(model.graph().outputs());
    while (!pending_.empty()) {
      const Value value = pending_.back();
      pending_.pop_back();
      follow(value);
    }
  }

  bool is_live(Value value) const { return is_live_.at(value.id()); }

 private:
  void need(const Values& values) {
    for (const Value value : values) {
      if (!value || is_live_[value.id()]) continue;
      is_live_[value.id()] = true;
      pending_.push_back(value);
    }
  }

  void follow(Value value) {
    if (const auto carried = results_.find(value); carried != results_.end()) {
      return need({carried->second});
    }
    Node* const node = value.producer();
    if (!node) return;
    const size_t k = value.output_index();
    if (is_loop(*node)) {
      const Loop loop(*node);
      return need({loop.count(), loop.condition(), loop.proceed(), loop.initial(k), loop.next(k)});
    }
    need(node->inputs());
    for (const Graph* body : node->subgraphs()) {
      need(is_branch(*node) ? Values{body->outputs().at(k)} : body->outputs());
    }
  }

  std::vector<bool> is_live_;
  Values pending_;
  std::unordered_map<Value, Value> results_;  // of each body's carried inputs
};

// From the last node to the first, so that a dead value has lost its uses when its turn comes.
bool sweep(Graph& graph, const Liveness& liveness) {
  bool changed = false;
  std::vector<Node*> nodes = graph.nodes();
  std::ranges::reverse(nodes);
  for (Node* node : nodes) {
    std::vector<size_t> live;
    for (const Value output : node->outputs()) {
      if (liveness.is_live(output)) live.push_back(output.output_index());
    }
    if (live.empty()) {
      node->erase();
      changed = true;
      continue;
    }
    const bool shrinks =
        live.size() < node->outputs().size() && (is_loop(*node) || is_branch(*node));
    if (shrinks) select_body_outputs(*node, live);
    for (Graph* body : node->subgraphs()) changed |= sweep(*body, liveness);
    if (!shrinks) continue;
    const size_t carried = is_loop(*node) ? Loop(*node).carried_count() : 0;
    rebuild(*node, live, {live.begin(), std::ranges::lower_bound(live, carried)});
    changed = true;
  }
  return changed;
}

}  // namespace

bool erase_dead_results(Model& model) { return sweep(model.graph(), Liveness(model)); }

}  // namespace symport::loops
