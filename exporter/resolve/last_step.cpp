#include "exporter/resolve/last_step.h"

#include <algorithm>
#include <unordered_set>

#include "exporter/resolve/marks.h"
#include "exporter/trace/ancestors.h"
#include "exporter/trace/difference.h"
#include "passes/aten/rolled_loops.h"

namespace symport {
namespace {

bool is_exit(const Node& node) { return node.attributes.has(aten::kStays); }

// The same code makes the same nodes in the same order, so a twin is the next one that fits.
class LastStep {
 public:
  explicit LastStep(Node& loop) : loop_(loop), body_(loop.attributes.graph("body")) {
    for (size_t i = 0; i < loop.outputs().size(); ++i)
      twins_[loop.output(i)] = body_.inputs()[i + 1];
    // Those of the nodes that every step runs, up to the last that may end the loop.
    prefix_ = body_.nodes();
    while (!prefix_.empty() && !find_node(*prefix_.back(), is_exit)) prefix_.pop_back();
  }

  void share() && {
    match(loop_.next(), 0);
    // Sizes and lists cost nothing to compute again, and tensors that only they read are needed.
    for (Node* node : matched_) {
      for (const Value value : node->outputs()) {
        if (!value.type().is_known_tensor() || !is_read_by_others(value)) continue;
        Node& after = node->next() ? *node->next() : node->graph().end();
        Node& last = aten::Writer(after, node->origin)
                         .node(aten::kLastValue, {result_for(twins_.at(value))});
        value.replace_uses_with(last.add_output(value.type()));
        last.add_input(value);
      }
    }
  }

 private:
  void match(Node* node, size_t next) {
    for (; node && next < prefix_.size(); node = node->next()) {
      if (node->is(aten::kIf)) {
        for (const Graph* side : node->subgraphs()) match(side->first(), next);
      }
      const auto twin = std::find_if(prefix_.begin() + static_cast<ptrdiff_t>(next), prefix_.end(),
                                     [&](const Node* inner) { return is_twin(*node, *inner); });
      if (twin == prefix_.end()) continue;
      next = twin - prefix_.begin() + 1;
      for (size_t i = 0; i < node->outputs().size(); ++i)
        twins_[node->output(i)] = (*twin)->output(i);
      matched_.push_back(node);
      if (node->outputs().size() == 1 && node->output().type().is_known_tensor())
        dropped_.insert(node);
    }
  }

  bool is_twin(const Node& outer, const Node& inner) const {
    const auto is_same = [this](Value a, Value b) {
      const auto found = twins_.find(a);
      if (found != twins_.end()) return found->second == b;
      const bool are_literals = a.producer(aten::kConstant) && b.producer(aten::kConstant);
      return a == b || (are_literals && is_same_kind(*a.producer(), *b.producer())) ||
             (a.constant() && b.constant() && a.name() == b.name() &&
              *a.constant() == *b.constant());
    };
    return outer.origin->location == inner.origin->location && !outer.is(aten::kConstant) &&
           outer.subgraphs().empty() && is_same_kind(outer, inner) &&
           std::ranges::equal(outer.inputs(), inner.inputs(), is_same);
  }

  bool is_read_by_others(Value value) const {
    return std::ranges::any_of(value.uses(),
                               [this](const Use& use) { return !dropped_.contains(use.node); });
  }

  Value result_for(Value inner) {
    Value& result = results_[inner];
    if (!result) {
      body_.add_output(inner);
      result = loop_.add_output(inner.type());
    }
    return result;
  }

  Node& loop_;
  Graph& body_;
  std::vector<Node*> prefix_;
  std::unordered_map<Value, Value> twins_;  // the body's value for each that follows the loop
  std::vector<Node*> matched_;
  std::unordered_set<const Node*> dropped_;
  std::unordered_map<Value, Value> results_;
};

}  // namespace

void share_last_steps(Graph& graph) {
  std::vector<Node*> loops;
  walk(graph, [&](Node& node) {
    if (aten::is_rolled(node)) loops.push_back(&node);
  });
  for (Node* loop : loops) LastStep(*loop).share();
}

const Node* find_redrawn_test(const Graph& graph, const Lowered& lowered) {
  std::vector<const Node*> tests;  // since the last loop
  size_t first_id = 0;             // of the lowered values that follow it
  const auto is_redrawn = [&](const Node* test) {
    std::unordered_set<Value> sources;
    add_ancestors({lowered.escapes.contains(test) ? lowered.escapes.at(test) : Value()}, sources,
                  true);
    return std::ranges::any_of(sources, [&](Value x) {
      return x.id() >= first_id && x.producer() && find_node(*x.producer(), is_random);
    });
  };
  const Node* found = nullptr;
  walk(graph, [&](const Node& node) {
    if (lowered.loop_ends.contains(&node)) {
      tests.clear();
      first_id = lowered.loop_ends.at(&node);
    }
    if (node.attributes.has(kAnswer)) tests.push_back(&node);
    if (!found && node.attributes.has(kLeaves) &&
        std::ranges::any_of(std::exchange(tests, {}), is_redrawn))
      found = &node;
  });
  return found;
}

}  // namespace symport
