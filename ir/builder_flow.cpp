// If and Loop, whose types come from their bodies.
#include "ir/builder.h"
#include "ir/conditions.h"
#include "ir/facts.h"
#include "ir/inside.h"

namespace symport {
namespace {

// A symbol made inside a body has no meaning outside it.
bool is_inner(const Dim& dim, int first_inner) {
  return dim.any_symbol([&](const Symbol& symbol) { return symbol.id >= first_inner; });
}

// The most that can be said of a value that has one of the two types.
Type join(const Type& a, const Type& b, int first_inner, DimTable& dims) {
  if (a.dtype != b.dtype || a.is_sequence != b.is_sequence) {
    unsupported("a value is {} on one path and {} on another", to_string(a), to_string(b));
  }
  // A sequence has no shape until it has an element.
  if (a.is_sequence && !a.has_shape && b.has_shape) return join(b, b, first_inner, dims);
  if (a.is_sequence && !b.has_shape && a.has_shape) return join(a, a, first_inner, dims);
  if (!a.has_shape || !b.has_shape || a.shape.size() != b.shape.size()) {
    return {a.dtype, {}, false, a.is_sequence};
  }
  Type joined = a;
  for (size_t i = 0; i < a.shape.size(); ++i) {
    if (a.shape[i] == b.shape[i] && !is_inner(a.shape[i], first_inner)) continue;
    joined.shape[i] = a.is_sequence ? Dim(Type::kVaries) : dims.fresh();
  }
  return joined;
}

// The sides' sizes may have two formulas that agree wherever one of the sides is taken, as after
// `if padding > 0: x = x[:length]`. The other side's formula then holds on both.
void share_sizes(Value test, Type& yes, Type& no) {
  if (yes.is_sequence || yes.shape.size() != no.shape.size()) return;
  const auto are_equal_where = [&](bool holds, const Dim& a, const Dim& b) {
    const std::optional<Condition> side = condition_of(test, holds, true);
    if (!side) return false;
    Facts facts;
    facts.add(*side);
    return facts.decide({a - b, Condition::Relation::Zero}) == true;
  };
  for (size_t i = 0; i < yes.shape.size(); ++i) {
    Dim& a = yes.shape[i];
    Dim& b = no.shape[i];
    if (a != b && are_equal_where(false, a, b)) b = a;
    if (a != b && are_equal_where(true, a, b)) a = b;
  }
}

// The type to build the body with next, keeping the symbols that already stand for a changing size.
Type loosen(const Type& assumed, const Type& result, int first_own, DimTable& dims) {
  Type seen = result;
  if (!assumed.is_sequence && assumed.shape.size() == seen.shape.size()) {
    for (size_t i = 0; i < seen.shape.size(); ++i) {
      if (is_inner(assumed.shape[i], first_own)) seen.shape[i] = assumed.shape[i];
    }
  }
  return join(assumed, seen, assumed.is_sequence ? first_own : dims.next_id(), dims);
}

}  // namespace

Values Builder::branch(Value condition, const Body& then_body, const Body& else_body) {
  if (const Tensor* known = condition.constant()) {
    return known->integers().at(0) != 0 ? then_body() : else_body();
  }
  const int first_inner = model().dims.next_id();
  const auto build = [&](const Body& body) {
    Graph& graph = model().new_subgraph();
    const Inside inside(*this, graph);
    graph.set_outputs(body());
    return &graph;
  };
  Graph* const yes = build(then_body);
  Graph* const no = build(else_body);
  if (yes->outputs().size() != no->outputs().size()) {
    unsupported("one branch gives {} results and the other {}", yes->outputs().size(),
                no->outputs().size());
  }
  Types types;
  for (size_t i = 0; i < yes->outputs().size(); ++i) {
    Type ours = yes->outputs()[i].type();
    Type theirs = no->outputs()[i].type();
    share_sizes(condition, ours, theirs);
    types.push_back(join(ours, theirs, first_inner, model().dims));
  }
  return typed_op("If", {condition}, {{"then_branch", yes}, {"else_branch", no}}, types).outputs();
}

Values Builder::loop(Value count, Value condition, const Values& initial, const LoopBody& body) {
  DimTable& dims = model().dims;
  const int first_inner = dims.next_id();
  Types carried_types;
  for (const Value value : initial) carried_types.push_back(value.type());

  Graph* graph = nullptr;
  Iteration result;
  for (bool settled = false; !settled;) {
    if (graph) graph->clear();
    graph = &model().new_subgraph();
    const Value index = graph->add_input({DType::Int64, {}});
    index.set_dims({dims.fresh()});
    const Value going = graph->add_input({DType::Bool, {}});
    Values carried;
    for (const Type& type : carried_types) carried.push_back(graph->add_input(type));

    const Inside inside(*this, *graph);
    result = body(index, carried);
    graph->add_output(result.proceed ? result.proceed : going);
    settled = true;
    for (size_t i = 0; i < carried.size(); ++i) {
      graph->add_output(result.carried.at(i));
      Type looser = loosen(carried_types[i], result.carried[i].type(), first_inner, dims);
      settled = settled && looser == carried_types[i];
      carried_types[i] = std::move(looser);
    }
    for (const Value value : result.scanned) graph->add_output(value);
  }

  Types types;
  for (const Type& type : carried_types) types.push_back(join(type, type, first_inner, dims));
  const bool runs_to_count = count && count.as_dims() && !condition && !result.proceed;
  const Dim iterations = runs_to_count ? max(count.as_dims()->front(), 0) : dims.fresh();
  for (const Value value : result.scanned) {
    Type& stacked = types.emplace_back(join(value.type(), value.type(), first_inner, dims));
    stacked.shape.insert(stacked.shape.begin(), iterations);
  }
  Values inputs{count, condition ? condition : scalar(1, DType::Bool)};
  inputs.insert(inputs.end(), initial.begin(), initial.end());
  return typed_op("Loop", inputs, {{"body", graph}}, types).outputs();
}

}  // namespace symport
