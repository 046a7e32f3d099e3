#include "exporter/resolve/branches/same_graph.h"

#include <algorithm>

#include "exporter/resolve/marks.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// The nodes after a branch, in its graph, that put a check, an If or the end of a Loop into the
// file, whatever reads them.
std::vector<Node*> decisive_nodes(const Trace& trace, size_t ordinal) {
  std::vector<Node*> found;
  const Node* branch = branch_at(trace, ordinal)->node;
  walk(branch->graph(), [&](Node& node) {
    const bool is_decisive = node.attributes.has(kRequire) || node.attributes.has(kFork) ||
                             node.attributes.has(kEnforce) || node.attributes.has(kElseAxes) ||
                             node.attributes.has(aten::kStays);
    if (!branch && is_decisive) found.push_back(&node);
    if (&node == branch) branch = nullptr;
  });
  return found;
}

// Pairs the operators of two lowered graphs, from their outputs back.
class GraphPairing {
 public:
  bool are_same(const Graph& first, const Graph& second) {
    if (!add(first, second)) return false;
    while (!pending_.empty()) {
      const auto [a, b] = pending_.back();
      pending_.pop_back();
      if (!pair(a, b)) return false;
    }
    return true;
  }

 private:
  bool add(const Graph& first, const Graph& second) {
    if (first.inputs().size() != second.inputs().size()) return false;
    for (size_t i = 0; i < first.inputs().size(); ++i)
      inputs_[first.inputs()[i]] = second.inputs()[i];
    return add(first.outputs(), second.outputs());
  }

  bool add(const Values& first, const Values& second) {
    for (size_t i = 0; i < std::min(first.size(), second.size()); ++i)
      pending_.emplace_back(first[i], second[i]);
    return first.size() == second.size();
  }

  static bool is_empty(Value x) {
    const auto is_data = [](const Symbol& symbol) { return !symbol.from_input; };
    return x.type().is_known_tensor() && product(x.shape()) == 0 &&
           std::ranges::none_of(x.shape(), [&](const Dim& dim) { return dim.any_symbol(is_data); });
  }

  bool pair(Value a, Value b) {
    if (!a || !b) return !a && !b;
    if (is_empty(a) && a.type() == b.type()) return true;
    if (a.constant() || b.constant()) {
      return a.constant() && b.constant() && a.name() == b.name() &&
             (a.name().empty() ? *a.constant() == *b.constant() : a.type() == b.type());
    }
    if (!a.producer() || !b.producer()) return inputs_[a] == b;
    const Node& x = *a.producer();
    const Node& y = *b.producer();
    const auto is_same = [this](const Attribute& p, const Attribute& q) {
      const auto* ours = std::get_if<Graph*>(&p.content);
      const auto* theirs = std::get_if<Graph*>(&q.content);
      return ours && theirs ? p.name == q.name && add(**ours, **theirs) : p == q;
    };
    if (x.op() != y.op() || a.output_index() != b.output_index() || is_random(x)) return false;
    return !seen_.emplace(&x, &y).second ||
           (std::ranges::equal(x.attributes, y.attributes, is_same) && add(x.inputs(), y.inputs()));
  }

  std::vector<std::pair<Value, Value>> pending_;
  std::unordered_map<Value, Value> inputs_;
  std::set<std::pair<const Node*, const Node*>> seen_;
};

// All the ways in which the condition can hold, each as one size of one axis; none if there are
// many.
std::vector<AxisSizes> few_cases(const Condition& condition) {
  constexpr size_t kMostSizes = 3;
  std::vector<AxisSizes> cases;
  if (condition.dim.any_symbol([](const Symbol& symbol) { return !symbol.from_input; })) return {};
  if (const std::optional<SizeSet> sizes = Facts().sizes_where(condition)) {
    for (const int64_t size : sizes->members(kMostSizes).value_or(Ints()))
      cases.push_back({{condition.only_size()->name, size}});
    return cases;
  }
  // A count of elements is zero.
  const std::vector<Term>& terms = condition.dim.terms();
  const bool is_zero_test = condition.relation == Condition::Relation::Zero ||
                            (condition.relation == Condition::Relation::NonNegative &&
                             terms.size() == 1 && terms.front().coefficient < 0);
  if (!is_zero_test || terms.size() != 1 || condition.dim.constant_term() != 0) return {};
  for (const Atom& factor : terms.front().factors) {
    if (!factor.symbol) return {};
    cases.push_back({{factor.symbol->name, 0}});
  }
  return cases;
}

void fix_condition(Node& branch, bool holds) {
  branch.set_input(0, aten::Writer(branch, branch.origin).boolean(holds));
}

// `side` of the If is the one that is taken in all but the cases.
bool serves_for_both(Workbench& bench, Path& path, Node& branch, bool side,
                     const std::vector<AxisSizes>& cases) {
  const Value condition = branch.input(0);
  const auto lowered_at = [&](const AxisSizes& sizes, bool holds) {
    fix_condition(branch, holds);
    Lowered lowered = bench.lower(path, sizes);
    optimize(*lowered.model, bench.options.opset, false);
    return lowered;
  };
  bool serves = false;
  try {
    serves = std::ranges::all_of(cases, [&](const AxisSizes& sizes) {
      return GraphPairing().are_same(lowered_at(sizes, side).model->graph(),
                                     lowered_at(sizes, !side).model->graph());
    });
  } catch (const ExportError&) {
    // That side cannot be had at such a size.
  }
  branch.set_input(0, condition);
  return serves;
}

}  // namespace

bool is_same_after(const Trace& ours, const Trace& theirs, size_t ordinal) {
  const std::vector<Node*> first = decisive_nodes(ours, ordinal);
  const std::vector<Node*> second = decisive_nodes(theirs, ordinal);
  if (first.size() != second.size()) return false;
  Tests tests;
  // In a loop, all that the step hands on counts, whatever this path reads of it later.
  Node* const branch = branch_at(ours, ordinal)->node;
  if (&branch->graph() != &ours.model->graph())
    tests.emplace_back(branch, branch_at(theirs, ordinal)->node);
  for (size_t i = 0; i < first.size(); ++i) {
    const Attributes& a = first[i]->attributes;
    const Attributes& b = second[i]->attributes;
    if (!is_same_kind(*first[i], *second[i]) || a.has(kFork) != b.has(kFork) ||
        a.has(aten::kStays) != b.has(aten::kStays) ||
        a.integer(kAnswer, 0) != b.integer(kAnswer, 0) ||
        a.real(kNumber, 0) != b.real(kNumber, 0) ||
        a.integers(kEnforce, {}) != b.integers(kEnforce, {}))
      return false;
    tests.emplace_back(first[i], second[i]);
  }
  return compare_traces(ours, theirs, tests).empty();
}

std::vector<Origin> drop_needless_ifs(Workbench& bench, Path& path, const Lowered& lowered) {
  constexpr int kMostTried = 8;  // each takes several translations of the whole model
  std::vector<Origin> dropped;
  int tried = 0;
  const std::function<void(const Graph&)> visit = [&](const Graph& graph) {
    for (Node* node : graph.nodes()) {
      if (!node->is(aten::kIf) || !node->attributes.has(kElseAxes)) continue;
      const Value test = lowered.operand(node->input(0)).value();
      std::optional<bool> kept;
      for (const bool side : {true, false}) {
        const std::optional<Condition> rare = test ? condition_of(test, !side, true) : std::nullopt;
        const std::vector<AxisSizes> cases = rare ? few_cases(*rare) : std::vector<AxisSizes>();
        if (!kept && !cases.empty() && tried++ < kMostTried &&
            serves_for_both(bench, path, *node, side, cases))
          kept = side;
      }
      if (kept) fix_condition(*node, *kept);
      if (kept) dropped.push_back(*node->origin);
      if (kept != false) visit(node->attributes.graph("then"));
      if (kept != true) visit(node->attributes.graph("else"));
    }
  };
  visit(path.trace.model->graph());
  return dropped;
}

}  // namespace symport
