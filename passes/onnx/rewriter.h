#pragma once

#include <functional>
#include <unordered_set>

#include "ir/builder.h"

namespace symport {

class Rewriter;

// Looks at one node and says whether it changed the graph. What it builds goes before the node,
// has the node's origin, and is itself looked at in the next sweep.
using RewriteRule = std::function<bool(Rewriter& g, Node& node)>;

// Shows every node but the pinned ones to the rule, subgraphs included, and sweeps again while
// that changes something. Equal nodes are merged and dead ones erased on the way.
void rewrite(Model& model, const RewriteRule& rule, int most_sweeps);

// A custom node, or one with metadata or a kernel. It is not rewritten, merged or looked through.
bool is_pinned(const Node& node);

// One sweep over a model, from its first node to its last.
class Rewriter : public Builder {
 public:
  explicit Rewriter(Model& model);

  // Says whether anything changed.
  bool sweep(const RewriteRule& rule) { return sweep(model().graph(), rule); }

  // Hands the node's uses to values that are equal to its outputs, and erases it with whatever
  // only it used. What the old types knew is kept. False if the node has to stay.
  bool replace(Node& node, const Values& values);
  bool replace(Node& node, Value value) { return replace(node, Values{value}); }
  // Gives the node other inputs that lead to the same outputs. Always true.
  bool rewire(Node& node, const Values& inputs);

 private:
  bool sweep(Graph& graph, const RewriteRule& rule);
  bool visit(Node& node, const RewriteRule& rule);
  bool may_retype(Value value, const Graph& graph) const;
  void hand_over(Value old, Value value);

  std::unordered_set<Value> results_;  // the outputs of the graphs entered so far
};

}  // namespace symport
