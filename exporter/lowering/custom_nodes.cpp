#include "exporter/lowering/custom_nodes.h"

#include <algorithm>
#include <ranges>

#include "exporter/lowering/results.h"
#include "kernels/custom/dispatcher.h"
#include "passes/aten/vocabulary.h"
#include "symbolics/custom/operator_node.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

std::string json_of(const Operand& constant) {
  if (constant.is(Operand::Kind::Int)) return to_string(constant.dim());
  const std::string text = fmt::to_string(*constant.constant());
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

Node& emit_function_node(Builder& g, const Call& call, const Types& types) {
  const Attributes& traced = call.node().attributes;
  std::string arguments = traced.text(custom_format::kArguments);
  const int64_t first_lifted =
      std::ssize(call.arguments()) - traced.integer(custom_format::kLifted, 0);
  Values inputs;
  for (int64_t i = 0; i < std::ssize(call.arguments()); ++i) {
    const Operand& argument = call.at(i);
    if (i >= first_lifted) {
      // A number that stayed a constant goes back into the JSON.
      const std::string mark = fmt::format(R"({{"lifted": {}}})", i - first_lifted);
      arguments.replace(arguments.find(mark), mark.size(),
                        argument.constant() ? json_of(argument)
                                            : fmt::format(R"({{"number": {}}})", inputs.size()));
      if (argument.constant()) continue;
    }
    const bool is_float = argument.is(Operand::Kind::Float);
    inputs.push_back(argument.is(Operand::Kind::Complex) ? argument.value()
                     : is_float                          ? to_tensor(g, argument, DType::Float64)
                                                         : call.to_tensor(argument));
  }
  Attributes attributes{*traced.find(custom_format::kFunction),
                        {custom_format::kArguments, arguments}};
  if (traced.has(aten::kWrites))
    attributes.set({custom_format::kWritten, traced.integers(aten::kWrites)});
  Node& node = g.typed_op(custom_format::kFunctionNode, inputs, attributes, types);
  node.kernel = call.node().kernel;
  return node;
}

// What our own translation would give, if there is one that assumes nothing. It is then undone.
Types translated_types(CallContext& context, const Entry& ours, const Call& call) {
  Builder& g = context.builder;
  const Node* const last = g.graph().last();
  const int first_new = g.model().dims.next_id();
  const size_t assumed = context.assumptions.size();
  Types types;
  try {
    types = declared_types(match_results(call.node(), flatten_results(ours.symbolic(g, call))),
                           first_new);
  } catch (const ExportError&) {
    // The other sources remain.
  }
  if (context.assumptions.size() != assumed) types.clear();
  context.assumptions.resize(assumed);
  const std::vector<Node*> drafted = nodes_after(g, last);
  for (Node* node : drafted | std::views::reverse) node->erase();
  return types;
}

Types ruled_types(const ResultRule& rule, const Call& call, DimTable& dims) {
  const Values slots = result_slots(call.node());
  Types types = rule(call, dims);
  if (types.size() == returned_count(call.node())) types.resize(slots.size(), Type::unknown());
  if (types.size() != slots.size()) {
    fail("it returns {} tensors, but its shape rule gives {} shapes", returned_count(call.node()),
         types.size());
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    const Type& traced = slots[i].type();
    if (types[i].has_shape && traced.has_shape && types[i].shape.size() != traced.shape.size()) {
      fail("its shape rule gives {} for result {}, where PyTorch gives {}",
           to_string(types[i].shape), i, to_string(traced.shape));
    }
  }
  return types;
}

// An argument keeps its shape when it is written to.
Types written_types(const Call& call) {
  Types types(returned_count(call.node()), Type::unknown());
  for (const int64_t input : call.node().attributes.integers(aten::kWrites, {})) {
    const Value value = call.at(input).value();
    types.push_back(value ? value.type() : Type::unknown());
  }
  return types;
}

Types with_fresh_axes(Types types, DimTable& dims) {
  for (Type& type : types) {
    for (Dim& dim : type.shape) dim = dim == Type::kVaries ? dims.fresh() : dim;
  }
  return types;
}

}  // namespace

Types CustomNodes::result_types(const Types& declared) const {
  DimTable& dims = context.builder.model().dims;
  const size_t count = result_slots(call.node()).size();
  const auto are_typed = [&](const Types& types) {
    return types.size() == count && std::ranges::all_of(types, &Type::is_known_tensor);
  };
  std::vector<Claim> claims;
  const auto claim = [&](Types types, bool is_binding = false) {
    if (types.size() == count) claims.push_back({std::move(types), is_binding});
  };
  if (entry.shapes) claim(ruled_types(entry.shapes, call, dims), true);

  const Entry* const ours = registry.find(call);
  const Types translated =
      ours && ours != &entry && ours->symbolic ? translated_types(context, *ours, call) : Types();
  // It is exact, so no other source can differ from it and be true.
  if (!entry.shapes && are_typed(translated)) return with_fresh_axes(translated, dims);

  claim(declared);
  const bool is_settled = std::ranges::any_of(
      claims, [](const Claim& each) { return std::ranges::all_of(each.types, is_complete); });
  if (!is_settled && hooks.fake_types) claim(hooks.fake_types(call, dims));
  if (ours && ours != &entry && ours->shapes) claim(ours->shapes(call, dims));
  claim(written_types(call));
  if (hooks.observed_types && !aten::traced_results(call.node()).empty()) {
    return hooks.observed_types(call, claims, dims);
  }
  // Scripted code has no run to observe.
  const auto found = std::ranges::find_if(claims, are_typed, &Claim::types);
  if (found == claims.end()) unsupported("the types of its results are not known");
  return with_fresh_axes(found->types, dims);
}

Node& CustomNodes::emit(const Types& types) const {
  if (call.node().is(aten::kFunction)) return emit_function_node(context.builder, call, types);
  Node& node = emit_operator_node(context.builder, call, types);
  node.kernel = entry.kernel ? entry.kernel : dispatcher_kernel();
  return node;
}

std::vector<Node*> nodes_after(const Builder& g, const Node* last) {
  std::vector<Node*> nodes;
  for (Node* node = last ? last->next() : g.graph().first(); node; node = node->next()) {
    nodes.push_back(node);
  }
  return nodes;
}

Types declared_types(const Values& values, int first_new) {
  const auto is_new = [&](const Symbol& symbol) { return symbol.id >= first_new; };
  Types types;
  for (const Value value : values) {
    types.push_back(value ? value.type() : Type::unknown());
    for (Dim& dim : types.back().shape) dim = dim.any_symbol(is_new) ? Type::kVaries : dim;
  }
  return types;
}

bool is_complete(const Type& type) {
  return type.has_shape && !std::ranges::count(type.shape, Dim(Type::kVaries));
}

}  // namespace symport
