// prim::If and prim::Loop.
#include <algorithm>

#include "exporter/lowering/holding.h"
#include "exporter/lowering/layout.h"
#include "exporter/lowering/lowerer.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

// A loop over a few known items is smaller and simpler written out.
constexpr int64_t kLongestUnrolled = 16;

bool always_raises(const Graph& body) {
  return std::ranges::any_of(body.nodes(),
                             [](const Node* node) { return node->is("prim::RaiseException"); });
}

// None, or the torch.empty(0) that torch.cat ignores: what a loop is given until it has a value.
bool is_placeholder(const Operand& x) {
  return x.is_none() || (x.is(Kind::Tensor) && x.value().type().shape == Shape{0});
}

// The sizes that only a run tells are those of the If's own results from here on.
void take_example_sizes(const Node& node, const Operands& results, DimTable& dims) {
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape& traced = node.output(i).type().shape;
    const Shape shape = results[i].value() ? results[i].value().type().shape : Shape();
    for (size_t axis = 0; axis < std::min(traced.size(), shape.size()); ++axis) {
      const Symbol* symbol = shape[axis].symbol();
      if (symbol && !symbol->from_input) dims.set_example(*symbol, *traced[axis].constant());
    }
  }
}

}  // namespace

Lowerer::Draft Lowerer::draft(const Graph& body, const Node* after) {
  // The example ran at most one of the bodies.
  const Holding untraced(follows_trace_, false);
  const Holding own_checks(checks_, {});
  const std::shared_ptr<const Origin> origin = g_.origin();
  Graph& graph = g_.model().new_subgraph();
  g_.enter(graph);
  Operands results = lower_graph(body, after);
  g_.leave();
  g_.set_origin(origin);
  return {&graph, std::move(results), checks_, std::exchange(stays_, {})};
}

Operands Lowerer::lower_if(const Node& node, const Operand& condition) {
  const Graph& then_body = node.attributes.graph("then");
  const Graph& else_body = node.attributes.graph("else");
  const Value test = truth_of(condition);
  // The other side of a Python branch was traced at sizes of its own.
  const auto on_else_side = [&](const auto& lower) {
    DimTable& dims = g_.model().dims;
    const Sizes example = dims.example();
    const Ints sizes = node.attributes.integers(kElseSizes, {});
    const Strings axes = node.attributes.texts(kElseAxes, {});
    for (size_t i = 0; i < axes.size(); ++i)
      dims.set_example(*dims.named(axes[i]).symbol(), sizes[i]);
    auto lowered = lower();
    for (const auto& [id, size] : example) dims.set_example(Symbol{id, {}}, size);
    return lowered;
  };
  if (const Tensor* known = test.constant()) {
    if (known->integers()[0]) return lower_graph(then_body);
    const Operands results = on_else_side([&] { return lower_graph(else_body); });
    if (node.attributes.has(kElseAxes)) take_example_sizes(node, results, g_.model().dims);
    return results;
  }
  if (always_raises(then_body) || always_raises(else_body)) {
    const bool must_hold = always_raises(else_body);
    add_assertion(must_hold ? test : g_.op("Not", {test}));
    return lower_graph(must_hold ? then_body : else_body);
  }

  // Both results are needed to know what form they can share.
  const Draft yes = draft(then_body);
  const Draft no = on_else_side([&] { return draft(else_body); });
  const Operands both{Operand::list(yes.results), Operand::list(no.results)};
  if (Failures::is_blocked(both)) return Failures::pass_on(g_, node, both);
  return choose(test, yes, no);
}

// The rest of a side of an If, of which the loop's end makes no use.
Operands Lowerer::lower_unless_left(const Graph& graph, const Node& after) {
  const Value stays = std::exchange(stays_, {});
  Draft rest = draft(graph, &after);
  const Draft left{&g_.model().new_subgraph(),
                   Operands(rest.results.size(), unset()),
                   {},
                   g_.integer(0, DType::Bool)};
  return choose(stays, rest, left);
}

Operands Lowerer::choose(Value test, const Draft& yes, const Draft& no) {
  const Layout layout = Layout::shared_by(Operand::list(yes.results), Operand::list(no.results));
  const bool may_leave = yes.stays || no.stays;
  const bool has_checks = !yes.checks.empty() || !no.checks.empty();
  const auto finish = [&](const Draft& drafted) {
    for (Node* inner : drafted.graph->nodes()) {
      inner->move_before(g_.graph().end());
      g_.adopt(*inner);
    }
    Values flat = layout.flatten(g_, Operand::list(drafted.results), options_.default_float);
    if (may_leave) flat.push_back(drafted.stays ? drafted.stays : g_.integer(1, DType::Bool));
    if (has_checks) flat.push_back(sum_of(drafted.checks));
    return flat;
  };
  const Values outputs = g_.branch(test, [&] { return finish(yes); }, [&] { return finish(no); });
  if (has_checks) checks_.push_back(outputs.back());
  if (may_leave) stays_ = outputs.end()[has_checks ? -2 : -1];
  return layout.rebuild(g_, outputs).items();
}

std::optional<Operands> Lowerer::unroll_loop(const Graph& body, const Operands& arguments) {
  const std::optional<int64_t> count = arguments[0].dim().constant();
  const bool never_breaks = aten::constant_integer(body.outputs().front()) == 1;
  if (!count || *count > kLongestUnrolled || arguments[1].constant() != 1 || !never_breaks)
    return {};
  Operands carried(arguments.begin() + 1, arguments.end());
  for (int64_t index = 0; index < *count; ++index) {
    // The body has the types of the example's first iteration.
    std::optional<Holding<bool>> untraced;
    if (index > 0) untraced.emplace(follows_trace_, false);
    carried.front() = Dim(index);
    bind(body.inputs(), carried);
    carried = lower_graph(body);
  }
  return Operands(carried.begin() + 1, carried.end());
}

Operands Lowerer::lower_loop(Node& node, const Operands& arguments) {
  const Graph& body = node.attributes.graph("body");
  if (always_raises(body)) return {arguments.begin() + 2, arguments.end()};
  if (std::optional<Operands> unrolled = unroll_loop(body, arguments)) return *std::move(unrolled);
  if (std::none_of(arguments.begin() + 2, arguments.end(), is_placeholder)) {
    return build_loop(body, arguments, 0);
  }

  // The first iteration is written out, since the later ones carry values of another kind.
  const Value has_count = g_.op("Greater", {g_.dim(arguments[0].dim()), g_.integer(0)});
  const Value runs =
      arguments[1].constant() == 1 ? has_count : g_.op("And", {has_count, truth_of(arguments[1])});
  context_.assumptions.push_back({runs, "at least one iteration", node.origin});
  keep_assumptions(node);
  Operands first(arguments.begin() + 1, arguments.end());
  first.front() = Dim(0);
  bind(body.inputs(), first);
  Operands rest = lower_graph(body);
  g_.set_origin(node.origin);
  if (Failures::is_blocked(rest)) return Failures::pass_on(g_, node, rest);
  rest.insert(rest.begin(), arguments[0].dim() - 1);
  return build_loop(body, rest, 1);
}

Operands Lowerer::build_loop(const Graph& body, const Operands& arguments, int64_t first_index) {
  // The body has shown that a value crosses in another form than was assumed.
  struct Widened {};

  const Operand initial = Operand::list({arguments.begin() + 2, arguments.end()});
  Layout layout = Layout::carrying(initial);
  const Holding untraced(follows_trace_, false);
  const size_t assumptions = lowered_.assumptions.size();
  const bool never_breaks = aten::constant_integer(body.outputs().front()) == 1;
  bool has_checks = false;  // their sum is then carried last
  const auto iterate = [&](Value index, const Values& carried) {
    const Holding own_checks(checks_, has_checks ? Values{carried.back()} : Values{});
    lowered_.assumptions.resize(assumptions);
    Operands inputs = layout.rebuild(g_, carried).items();
    inputs.insert(inputs.begin(), index.as_dims()->front() + first_index);
    bind(body.inputs(), inputs);
    const Operands results = lower_graph(body);
    Values needed = checks_;
    if (Failures::is_blocked(results)) collect_values(results, needed);
    failures_.raise_if_needed(needed);
    const Operand next = Operand::list({results.begin() + 1, results.end()});
    const bool gains_checks = !checks_.empty() && !std::exchange(has_checks, true);
    if (layout.widen(Operand::list({inputs.begin() + 1, inputs.end()}), next) || gains_checks) {
      g_.graph().clear();
      throw Widened{};
    }
    Values flat = layout.flatten(g_, next, options_.default_float);
    if (has_checks) flat.push_back(sum_of(checks_));
    return Builder::Iteration{flat, never_breaks ? Value() : truth_of(results.front())};
  };
  const Value count = g_.dim(arguments[0].dim());
  while (true) {
    try {
      Values flat = layout.flatten(g_, initial, options_.default_float);
      if (has_checks) flat.push_back(sum_of({}));
      const Values results = g_.loop(count, truth_of(arguments[1]), flat, iterate);
      if (has_checks) checks_.push_back(results.back());
      return layout.rebuild(g_, results).items();
    } catch (const Widened&) {
      continue;
    }
  }
}

}  // namespace symport
