#include "exporter/trace/difference.h"

#include <algorithm>
#include <set>

#include "exporter/trace/ancestors.h"
#include "passes/aten/rolled_loops.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// They decide a loop's results, and nothing reads them.
std::vector<Node*> counts_in(const Graph& body) {
  std::vector<Node*> nodes = body.nodes();
  std::erase_if(nodes, [](const Node* node) { return !node->is(aten::kStayIf); });
  return nodes;
}

// Pairs values from the outputs back, so that what is only printed or logged does not count.
class Pairing {
 public:
  Pairing(const Trace& first, const Trace& second, const Route& route) : route_(route) {
    pair_graphs(first.model->graph(), second.model->graph());
  }

  void pair_conditions(Node& escape, const Node& twin) {
    pair_owners(escape.graph(), twin.graph());
    pending_.push_back({&escape, 0, twin.input(0)});
  }

  Difference run() && {
    while (!pending_.empty()) {
      const Difference::Constant next = pending_.back();
      pending_.pop_back();
      pair_values(next);
    }
    return std::move(difference_);
  }

 private:
  void pair_graphs(Graph& a, const Graph& b) {
    if (a.outputs().size() != b.outputs().size() || a.inputs().size() != b.inputs().size()) {
      return diverge(a.end());
    }
    for (size_t i = 0; i < a.inputs().size(); ++i)
      difference_.counterparts[a.inputs()[i]] = b.inputs()[i];
    for (size_t i = 0; i < a.outputs().size(); ++i)
      pending_.push_back({&a.end(), i, b.outputs()[i]});
    const std::vector<Node*> ours = counts_in(a);
    const std::vector<Node*> theirs = counts_in(b);
    if (ours.size() != theirs.size()) return diverge(a.end());
    for (size_t i = 0; i < ours.size(); ++i) pending_.push_back({ours[i], 0, theirs[i]->input(0)});
  }

  // A condition in a body may read the inputs of the loops around it.
  void pair_owners(const Graph& a, const Graph& b) {
    const auto loop_around = [](const Graph& graph) {
      const Node* owner = owner_of(graph);
      while (owner && !aten::is_rolled(*owner)) owner = owner_of(owner->graph());
      return owner;
    };
    const Node* ours = loop_around(a);
    const Node* theirs = ours ? loop_around(b) : nullptr;
    if (!theirs || !is_same_kind(*ours, *theirs)) return;
    pair_owners(ours->graph(), theirs->graph());
    // Through its outputs, as a graph hands out its nodes.
    if (!ours->outputs().empty()) pair_nodes(*ours->output().producer(), *theirs);
  }

  Value along_route(Value value) const {
    const auto side = route_.sides.find(value.producer());
    return side == route_.sides.end() ? value
                                      : along_route(side->second->outputs()[value.output_index()]);
  }

  void pair_values(const Difference::Constant& use) {
    const Value a = along_route(use.user->input(use.index));
    const Value b = use.other;
    if (a.producer() && a.producer()->attributes.has(kRepair)) return;
    if (const auto known = difference_.counterparts.find(a);
        known != difference_.counterparts.end()) {
      if (known->second == b) return;
      if (!a.producer() && !a.constant()) return diverge(*use.user);
    }
    if (!a.name().empty() && a.constant() && a.name() == b.name()) return;
    if (const std::optional<Tensor> literal = literal_of(a)) {
      const std::optional<Tensor> other = literal_of(b);
      if (!other || !a.constant() != !b.constant()) return diverge(*use.user);
      if (*literal != *other) difference_.constants.push_back(use);
      return;
    }
    Node* const node = a.producer();
    if (!node || !b.producer() || a.output_index() != b.output_index() ||
        !is_same_kind(*node, *b.producer())) {
      return diverge(node ? *node : *use.user);
    }
    pair_nodes(*node, *b.producer());
  }

  void pair_nodes(Node& a, const Node& b) {
    if (!paired_.emplace(&a, &b).second) return;
    for (size_t i = 0; i < a.outputs().size(); ++i)
      difference_.counterparts.emplace(a.output(i), b.output(i));
    for (size_t i = 0; i < a.inputs().size(); ++i) pending_.push_back({&a, i, b.input(i)});
    for (size_t i = 0; i < a.subgraphs().size(); ++i)
      pair_graphs(*a.subgraphs()[i], *b.subgraphs()[i]);
    // Two unrolled loops of different lengths could pair every node with every other.
    if (++pairings_[&a] > kMostPairings) {
      pending_.resize(pending_.size() - a.inputs().size());
      diverge(a);
    }
  }

  void diverge(const Node& node) {
    if (!difference_.structure || is_earlier(node, *difference_.structure))
      difference_.structure = &node;
  }

  static constexpr int kMostPairings = 8;

  const Route& route_;
  Difference difference_;
  std::vector<Difference::Constant> pending_;
  std::set<std::pair<const Node*, const Node*>> paired_;
  std::unordered_map<const Node*, int> pairings_;
};

}  // namespace

bool is_same_kind(const Node& a, const Node& b) {
  const auto overload = [](const Node& node) {
    return node.signature ? node.signature->overload : "";
  };
  if (a.op() != b.op() || overload(a) != overload(b) || a.inputs().size() != b.inputs().size() ||
      a.outputs().size() != b.outputs().size()) {
    return false;
  }
  if (a.is(aten::kConstant)) return a.attributes == b.attributes;
  return !a.is(aten::kFunction) || a.attributes.text("arguments") == b.attributes.text("arguments");
}

bool is_earlier(const Node& a, const Node& b) {
  const auto place = [](const Node& x) { return x.outputs().empty() ? SIZE_MAX : x.output().id(); };
  return place(a) < place(b);
}

std::optional<Tensor> literal_of(Value value) {
  if (value.constant()) return *value.constant();
  const Node* node = value.producer(aten::kConstant);
  const Attribute* attribute = node ? node->attributes.find("value") : nullptr;
  if (!attribute) return std::nullopt;
  if (const auto* real = std::get_if<double>(&attribute->content)) {
    return Tensor::from_reals(DType::Float64, {}, {*real});
  }
  const auto* integer = std::get_if<int64_t>(&attribute->content);
  if (!integer) return std::nullopt;
  return Tensor::from_integers(node->attributes.has("bool") ? DType::Bool : DType::Int64, {},
                               {*integer});
}

Difference compare_traces(const Trace& first, const Trace& second, const Tests& tests) {
  const Route straight;
  Pairing pairing(first, second, straight);
  for (const auto& [ours, theirs] : tests) pairing.pair_conditions(*ours, *theirs);
  return std::move(pairing).run();
}

bool takes_route(const Trace& grafted, const Route& route, const Trace& run) {
  Pairing pairing(grafted, run, route);
  auto test = route.tests.begin();
  for (const Escape& escape : run.escapes) {
    if (escape.kind != Escape::Kind::Branch) continue;
    if (test == route.tests.end()) return false;
    if ((*test)->attributes.has(kDecisive)) pairing.pair_conditions(**test, *escape.node);
    ++test;
  }
  return test == route.tests.end() && std::move(pairing).run().empty();
}

bool may_view_or_copy(const Node& node) {
  return node.is("aten::reshape") || node.is("aten::flatten") || node.is("aten::contiguous");
}

const Node* view_or_copy(const Trace& first, const Trace& second) {
  const auto unmatched = [&](const Trace& from, const Trace& in) -> const Node* {
    const std::vector<Node*> others = in.model->graph().nodes();
    for (const Node* node : from.model->graph().nodes()) {
      if (!may_view_or_copy(*node) || node->attributes.has(aten::kAliases)) continue;
      const auto copies_too = [&](const Node* other) {
        return other->op() == node->op() && other->origin->location == node->origin->location &&
               !other->attributes.has(aten::kAliases);
      };
      if (std::ranges::none_of(others, copies_too)) return node;
    }
    return nullptr;
  };
  const Node* const found = unmatched(first, second);
  return found ? found : unmatched(second, first);
}

const Escape* branch_at(const Trace& trace, size_t ordinal) {
  const auto found = std::ranges::find_if(
      trace.escapes, [&](const Escape& x) { return x.is_branch() && x.ordinal == ordinal; });
  return found == trace.escapes.end() ? nullptr : &*found;
}

}  // namespace symport
