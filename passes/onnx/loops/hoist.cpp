// Moves what is the same in each step to before the loop. A node that cannot raise just moves. One
// that can moves only if the first step would have run it, and under an If where there may be none.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ir/ops.h"
#include "passes/onnx/loops/control_flow.h"
#include "passes/onnx/loops/loops.h"
#include "passes/onnx/loops/speculation.h"
#include "passes/onnx/rewriter.h"

namespace symport::loops {
namespace {

// In elements: sizes, flags and the like.
constexpr int64_t kLargestTrivial = 64;

bool is_trivial(const Node& node) {
  const auto is_small = [](Value x) {
    return !x ||
           (x.type().is_known_tensor() && provably_less_equal(product(x.shape()), kLargestTrivial));
  };
  return node.is("Shape") ||
         (node.subgraphs().empty() && std::ranges::all_of(node.inputs(), is_small) &&
          std::ranges::all_of(node.outputs(), is_small));
}

// Runtimes find quantised layers by the last two, and only within one graph.
bool must_stay(const Node& node) {
  return is_pinned(node) || is_random(node) || node.is("QuantizeLinear") ||
         node.is("DequantizeLinear");
}

// What the conditions in a body are in each step but the one that ends the loop.
class UsualPath {
 public:
  explicit UsualPath(const Loop& loop) { note(loop.proceed(), true); }

  // The side of the If that those steps take; null if that is not known.
  Graph* side_of(const Node& branch) const {
    Value flag = without_identities(branch.input(0));
    const bool is_negated = flag.producer("Not");
    if (is_negated) flag = without_identities(flag.producer()->input(0));
    const auto known = flags_.find(flag);
    return known == flags_.end() ? nullptr : &side(branch, known->second != is_negated);
  }

 private:
  static Graph& side(const Node& branch, bool truth) {
    return branch.attributes.graph(truth ? "then_branch" : "else_branch");
  }

  void note(Value flag, bool truth) {
    flag = without_identities(flag);
    const Node* node = flag.producer();
    if (!flags_.try_emplace(flag, truth).second || !node) return;
    if (node->is("Not")) return note(node->input(0), !truth);
    if (node->is(truth ? "And" : "Or")) {
      for (const Value operand : node->inputs()) note(operand, truth);
    }
    if (!is_branch(*node)) return;
    for (const bool taken : {true, false}) {
      if (!is_always(side(*node, !taken).outputs()[flag.output_index()], !truth)) continue;
      note(node->input(0), taken);
      note(side(*node, taken).outputs()[flag.output_index()], truth);
    }
  }

  std::unordered_map<Value, bool> flags_;
};

class Hoister {
 public:
  explicit Hoister(Node& node) : loop_(node), usual_(loop_) {
    const Values& inputs = loop_.body().inputs();
    inside_.insert(inputs.begin(), inputs.end());
    walk(loop_.body(), [&](const Node& inner) {
      inside_.insert(inner.outputs().begin(), inner.outputs().end());
    });
  }

  bool run() {
    const bool runs = loop_.has_positive_count() && loop_.starts();
    hoist_from(loop_.body(), runs ? Reach::Certain : Reach::Likely);
    if (!runs) hoist_under_guard();
    return changed_;
  }

 private:
  // Whether a graph runs at all. Work that is rarely needed is not worth doing in advance.
  enum class Reach : uint8_t { Certain, Likely, Unknown };

  bool is_invariant(const Node& node) const {
    const auto varies = [&](Value value) { return value && inside_.contains(value); };
    return std::ranges::none_of(node.inputs(), varies) &&
           std::ranges::none_of(captured_values(node), varies) && !find_node(node, must_stay);
  }

  void set_outside(const Node& node) {
    for (const Value output : node.outputs()) inside_.erase(output);
  }

  void hoist_from(Graph& graph, Reach reach) {
    for (Node* node : graph.nodes()) {
      const bool is_wanted = reach != Reach::Unknown || is_trivial(*node);
      if (is_wanted && is_invariant(*node) && (reach == Reach::Certain || may_speculate(*node))) {
        node->move_before(loop_.node());
        set_outside(*node);
        changed_ = true;
      } else if (is_branch(*node)) {
        if (Graph* usual = usual_.side_of(*node)) {
          hoist_from(*usual, reach == Reach::Unknown ? reach : Reach::Likely);
        } else {
          for (Graph* side : node->subgraphs()) hoist_from(*side, Reach::Unknown);
        }
      }
    }
  }

  void hoist_under_guard() {
    const auto is_tensor = [](Value value) { return value.type().is_known_tensor(); };
    std::vector<Node*> nodes;
    for (Node* node : loop_.body().nodes()) {
      if (!is_invariant(*node) || !std::ranges::all_of(node->outputs(), is_tensor)) continue;
      nodes.push_back(node);
      set_outside(*node);
    }
    const auto is_work = [](const Node* node) {
      return !is_trivial(*node) && !node->is("Identity");
    };
    if (std::ranges::none_of(nodes, is_work)) return;

    Builder g(loop_.node().graph());
    g.insert_before(loop_.node());
    g.set_origin(loop_.node().origin);
    Value runs = loop_.starts() ? Value() : loop_.condition();
    if (!loop_.has_positive_count()) {
      const Value is_positive = g.op("Greater", {loop_.count(), g.integer(0)});
      runs = runs ? g.op("And", {is_positive, runs}) : is_positive;
    }
    move_under(g, runs, nodes);
    changed_ = true;
  }

  // The nodes' results reach the body through If(runs), whose other side gives blanks.
  void move_under(Builder& g, Value runs, const std::vector<Node*>& nodes) const {
    Graph& work = g.model().new_subgraph();
    Graph& blanks = g.model().new_subgraph();
    Node& guard = g.typed_op("If", {runs}, {{"then_branch", &work}, {"else_branch", &blanks}}, {});
    for (Node* node : nodes) node->move_before(work.end());
    std::unordered_set<Value> moved;
    for (const Node* node : nodes) moved.insert(node->outputs().begin(), node->outputs().end());
    std::unordered_set<const Node*> own;
    walk(work, [&](const Node& node) {
      own.insert(&node);
      for (Graph* body : node.subgraphs()) own.insert(&body->end());
    });

    g.enter(blanks);
    for (const Value value : captured_values(loop_.node())) {
      if (!moved.contains(value)) continue;
      Type type = value.type();
      Shape blank = type.shape;
      for (size_t axis = 0; axis < blank.size(); ++axis) {
        if (blank[axis].is_constant()) continue;
        blank[axis] = 0;
        type.shape[axis] = g.model().dims.fresh();
      }
      blanks.add_output(full(g, blank, 0, type.dtype));
      std::vector<Use> kept = value.uses();
      std::erase_if(kept, [&](const Use& use) { return !own.contains(use.node); });
      substitute(value, guard.add_output(type), first_of(loop_.body()));
      for (const Use& use : kept) use.node->set_input(use.index, value);
      work.add_output(value);
    }
    g.leave();
  }

  Loop loop_;
  UsualPath usual_;
  std::unordered_set<Value> inside_;
  bool changed_ = false;
};

// Inner loops first, so that what leaves one can leave the next.
bool hoist_in(Graph& graph) {
  bool changed = false;
  for (Node* node : graph.nodes()) {
    if (!is_loop(*node) && !is_branch(*node)) continue;
    for (Graph* body : node->subgraphs()) changed |= hoist_in(*body);
    if (is_loop(*node)) changed |= Hoister(*node).run();
  }
  return changed;
}

}  // namespace

bool hoist_invariants(Model& model) { return hoist_in(model.graph()); }

}  // namespace symport::loops
