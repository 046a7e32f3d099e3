// prim::If and prim::Loop, whose results may be numbers and lists where ONNX has only tensors.
#include <algorithm>

#include "exporter/lowering/lowerer.h"
#include "passes/aten/vocabulary.h"
#include "symbolics/aten/tensor/sequences.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

// A loop over a few known items is smaller and simpler written out.
constexpr int64_t kLongestUnrolled = 16;

// How an operand crosses the edge of a body.
struct Layout {
  Kind kind;
  std::vector<Layout> items = {};
  DType element = DType::Undefined;   // of a Sequence
  std::optional<Operand> fixed = {};  // it is the same on both sides, so it need not cross
};

bool is_same(const Operand& a, const Operand& b) {
  if (a.kind() != b.kind() || a.value() != b.value()) return false;
  if (a.is(Kind::List)) return std::ranges::equal(a.items(), b.items(), is_same);
  if (a.is(Kind::Int)) return a.dim() == b.dim();
  if (a.is(Kind::Text)) return a.text() == b.text();
  return a.value() || a.constant() == b.constant();
}

DType element_type(const Operand& list) {
  if (list.is(Kind::Sequence)) return list.value().dtype();
  if (list.items().empty()) return DType::Undefined;
  if (!list.items().front().is(Kind::Tensor))
    unsupported("a list of numbers whose length changes at run time");
  return list.items().front().value().dtype();
}

Layout layout_of(const Operand& a, const Operand& b) {
  if (is_same(a, b)) return {a.kind(), {}, DType::Undefined, a};
  if (a.is(Kind::List) && b.is(Kind::List) && a.items().size() == b.items().size()) {
    Layout layout{Kind::List};
    for (size_t i = 0; i < a.items().size(); ++i)
      layout.items.push_back(layout_of(a.items()[i], b.items()[i]));
    return layout;
  }
  const auto is_list = [](const Operand& x) { return x.is(Kind::List) || x.is(Kind::Sequence); };
  if (is_list(a) && is_list(b))
    return {Kind::Sequence, {}, std::max(element_type(a), element_type(b))};
  if ((a.is(Kind::Tensor) && b.is_number()) || (b.is(Kind::Tensor) && a.is_number()))
    return {Kind::Tensor};
  if (a.kind() != b.kind() || a.is(Kind::Text)) {
    unsupported("a value is {} on one path and {} on another", describe(a.kind()),
                describe(b.kind()));
  }
  return {a.kind()};
}

// In a loop, what one iteration leaves as it was may still change in a later one.
void release_values(Layout& layout, const Operand& initial) {
  if (layout.fixed && (initial.is_number() || initial.value())) {
    layout = {
        initial.kind(), {}, initial.is(Kind::Sequence) ? element_type(initial) : DType::Undefined};
  }
  for (size_t i = 0; i < layout.items.size(); ++i)
    release_values(layout.items[i], initial.items()[i]);
}

void flatten(Builder& g, const Layout& layout, const Operand& operand, DType default_float,
             Values& flat) {
  if (layout.fixed) return;
  if (layout.kind == Kind::List) {
    for (size_t i = 0; i < layout.items.size(); ++i) {
      flatten(g, layout.items[i], operand.items().at(i), default_float, flat);
    }
  } else if (layout.kind == Kind::Sequence) {
    flat.push_back(to_sequence(g, operand, layout.element));
  } else if (operand.is_number()) {
    const DType real = layout.kind == Kind::Tensor ? default_float : DType::Float64;
    flat.push_back(to_tensor(g, operand, result_type({operand}, real)));
  } else {
    flat.push_back(operand.value());
  }
}

Operand rebuild(Builder& g, const Layout& layout, Values::const_iterator& next) {
  if (layout.fixed) return *layout.fixed;
  if (layout.kind == Kind::List) {
    Operands items;
    for (const Layout& item : layout.items) items.push_back(rebuild(g, item, next));
    return items;
  }
  const Value value = *next++;
  if (layout.kind == Kind::Int) return g.read_dims(value).front();
  if (layout.kind == Kind::Bool || layout.kind == Kind::Float) return Operand::number(value);
  return layout.kind == Kind::Complex ? Operand::complex(value) : Operand(value);
}

bool always_raises(const Graph& body) {
  return std::ranges::any_of(body.nodes(),
                             [](const Node* node) { return node->is("prim::RaiseException"); });
}

void discard(Graph& graph) {
  while (Node* last = graph.last()) last->erase();
}

// Sets a variable for as long as it lives.
template <typename T>
class Holding {
 public:
  Holding(T& variable, T value)
      : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() { variable_ = std::move(old_); }

 private:
  T& variable_;
  T old_;
};

}  // namespace

Lowerer::Draft Lowerer::draft(const Graph& body) {
  // The example ran at most one of the bodies.
  const Holding untraced(follows_trace_, false);
  const Holding own_checks(checks_, {});
  const std::shared_ptr<const Origin> origin = g_.origin();
  Graph& graph = g_.model().new_subgraph();
  g_.enter(graph);
  Operands results = lower_graph(body);
  g_.leave();
  g_.set_origin(origin);
  return {&graph, std::move(results), checks_};
}

Operands Lowerer::lower_if(const Node& node, const Operand& condition) {
  const Graph& then_body = node.attributes.graph("then");
  const Graph& else_body = node.attributes.graph("else");
  const Value test = truth_of(condition);
  if (const Tensor* known = test.constant())
    return lower_graph(known->integers()[0] ? then_body : else_body);
  if (always_raises(then_body)) return lower_graph(else_body);
  if (always_raises(else_body)) return lower_graph(then_body);

  // Both results are needed to know what form they can share.
  const Draft yes = draft(then_body);
  DimTable& dims = g_.model().dims;
  const auto exchange_example = [&](const Ints& sizes) {
    Ints old;
    for (const std::string& axis : node.attributes.texts(kElseAxes, {})) {
      const Symbol& symbol = *dims.named(axis).symbol();
      old.push_back(dims.example().at(symbol.id));
      dims.set_example(symbol, sizes.at(old.size() - 1));
    }
    return old;
  };
  const Ints example = exchange_example(node.attributes.integers(kElseSizes, {}));
  const Draft no = draft(else_body);
  exchange_example(example);
  const Operands both{Operand::list(yes.results), Operand::list(no.results)};
  if (Failures::is_blocked(both)) return Failures::pass_on(g_, node, both);
  const Layout layout = layout_of(both[0], both[1]);
  const bool has_checks = !yes.checks.empty() || !no.checks.empty();
  const auto finish = [&](const Draft& drafted) {
    for (Node* inner : drafted.graph->nodes()) {
      inner->move_before(g_.graph().end());
      g_.adopt(*inner);
    }
    Values flat;
    flatten(g_, layout, Operand::list(drafted.results), options_.default_float, flat);
    if (has_checks) flat.push_back(sum_of(drafted.checks));
    return flat;
  };
  const Values outputs = g_.branch(test, [&] { return finish(yes); }, [&] { return finish(no); });
  if (has_checks) checks_.push_back(outputs.back());
  auto next = outputs.begin();
  return rebuild(g_, layout, next).items();
}

std::optional<Operands> Lowerer::unroll_loop(const Graph& body, const Operands& arguments) {
  const std::optional<int64_t> count = arguments[0].dim().constant();
  const bool never_breaks = aten::constant_integer(body.outputs().front()) == 1;
  if (!count || *count > kLongestUnrolled || arguments[1].constant() != 1 || !never_breaks)
    return {};
  Operands carried(arguments.begin() + 1, arguments.end());
  for (int64_t index = 0; index < *count; ++index) {
    carried.front() = Dim(index);
    bind(body.inputs(), carried);
    carried = lower_graph(body);
  }
  return Operands(carried.begin() + 1, carried.end());
}

Operands Lowerer::lower_loop(const Node& node, const Operands& arguments) {
  const Graph& body = node.attributes.graph("body");
  if (std::optional<Operands> unrolled = unroll_loop(body, arguments)) return *std::move(unrolled);

  // A trial of the first iteration shows what the carried lists hold.
  const Operands initial(arguments.begin() + 2, arguments.end());
  Operands first{Dim(0)};
  first.insert(first.end(), initial.begin(), initial.end());
  bind(body.inputs(), first);
  const size_t assumptions = lowered_.assumptions.size();
  const Draft trial = draft(body);
  if (Failures::is_blocked(trial.results)) return Failures::pass_on(g_, node, trial.results);
  Layout layout{Kind::List};
  for (size_t i = 0; i < initial.size(); ++i) {
    release_values(layout.items.emplace_back(layout_of(initial[i], trial.results[i + 1])),
                   initial[i]);
  }
  discard(*trial.graph);

  const Holding untraced(follows_trace_, false);
  const auto flat = [&](const Operands& operands) {
    Values values;
    flatten(g_, layout, Operand::list(operands), options_.default_float, values);
    return values;
  };
  const bool never_breaks = aten::constant_integer(body.outputs().front()) == 1;
  const auto iterate = [&](Value index, const Values& carried) {
    const Holding own_checks(checks_, {});
    lowered_.assumptions.resize(assumptions);
    auto next = carried.begin();
    Operands inputs = rebuild(g_, layout, next).items();
    inputs.insert(inputs.begin(), index.as_dims()->front());
    bind(body.inputs(), inputs);
    const Operands results = lower_graph(body);
    if (Failures::is_blocked(results)) {
      Values blocked;
      collect_values(results, blocked);
      failures_.raise_if_needed(blocked);
    }
    if (!checks_.empty())
      unsupported("a condition inside the loop would have to be checked at run time");
    return Builder::Iteration{flat({results.begin() + 1, results.end()}),
                              never_breaks ? Value() : truth_of(results.front())};
  };
  const Value count = g_.dim(arguments[0].dim());
  const Values outputs = g_.loop(count, truth_of(arguments[1]), flat(initial), iterate);
  auto next = outputs.begin();
  return rebuild(g_, layout, next).items();
}

}  // namespace symport
