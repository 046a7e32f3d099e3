// Calls whose translation verification cannot run as it is: a symbolic that writes nodes for
// another runtime, and the last resort, which is no symbolic at all.
#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "exporter/lowering/custom_nodes.h"
#include "exporter/lowering/lowerer.h"
#include "exporter/lowering/results.h"
#include "ir/custom_format.h"
#include "kernels/catalog.h"
#include "passes/aten/vocabulary.h"
#include "passes/onnx/rewriter.h"
#include "symbolics/custom/sketch.h"
#include "symbolics/custom/stand_in.h"

namespace symport {
namespace {

// The node itself or one inside it; null if there is none.
bool is_custom(const Node& node) { return !node.is_standard(); }

bool is_untyped(Value x) {
  return x && !x.type().is_sequence && (!x.type().is_known_tensor() || !is_complete(x.type()));
}

bool cannot_run(const Node& node) {
  return !node.kernel && !node.is("If") && !node.is("Loop") && !reference::has_kernel(node.op());
}

// What precedes the foreign nodes stays, and serves the symbolic again when it runs a second time.
void erase_foreign(const std::vector<Node*>& drafted) {
  std::unordered_set<const Node*> doomed;
  const auto is_doomed = [&](Value value) { return value && doomed.contains(value.producer()); };
  for (const Node* node : drafted) {
    if (is_pinned(*node) || !node->subgraphs().empty() || cannot_run(*node) ||
        std::ranges::any_of(node->inputs(), is_doomed)) {
      doomed.insert(node);
    }
  }
  for (Node* node : drafted | std::views::reverse) {
    if (doomed.contains(node)) node->erase();
  }
}

// ONNX takes the element types of an If or a Loop from what its bodies declare.
void declare_in_bodies(Value value, DType dtype) {
  const Node* const node = value.producer();
  if (!node || (!node->is("If") && !node->is("Loop"))) return;
  for (const Graph* body : node->subgraphs()) {
    const Value inner = body->outputs().at(value.output_index() + node->is("Loop"));
    if (inner.dtype() != DType::Undefined) continue;
    inner.set_type(Type::unknown(dtype));
    declare_in_bodies(inner, dtype);
  }
}

// Makes a symbolic's result fit the type that the rest of the graph expects of it.
Value fitted(Builder& g, Value value, const Type& type) {
  if (!value) return value;
  const Type said = value.type();
  const Node* const producer = value.producer();
  if (!producer || &producer->graph() != &g.graph() || !is_pinned(*producer)) {
    if (said.dtype != type.dtype || (said.has_shape && said.shape.size() != type.shape.size())) {
      fail("its symbolic gives {} where PyTorch gives {}", to_string(said), to_string(type));
    }
    return value;
  }
  declare_in_bodies(value, said.dtype == DType::Undefined ? type.dtype : said.dtype);
  if (said.dtype == DType::Undefined || said.dtype == type.dtype) return value;
  value.set_type(Type::unknown());
  // The other runtime's node may well give int32 where forward gives int64.
  return pin(g.typed_op("Cast", {value}, {{"to", type.dtype}}, {Type::unknown()})).output();
}

}  // namespace

Operand Lowerer::apply(const Entry& entry, const Call& call) {
  const Node& traced = call.node();
  if (entry.outputs && *entry.outputs != call.output_count() &&
      *entry.outputs != returned_count(traced)) {
    fail("it has {} outputs, but its symbolic is registered with {}", returned_count(traced),
         *entry.outputs);
  }
  const CustomNodes custom{context_, registry_, hooks_, call, entry};
  if (!entry.symbolic)
    return lower_as_custom_node(call, "it is registered without a symbolic", entry);

  const Node* const last = g_.graph().last();
  const int first_new = g_.model().dims.next_id();
  const Operand result = entry.symbolic(g_, call);
  const std::vector<Node*> drafted = nodes_after(g_, last);
  const auto matched = [&](const Operand& x) { return match_results(traced, flatten_results(x)); };

  if (std::ranges::none_of(drafted, [](const Node* x) { return find_node(*x, cannot_run); })) {
    if (std::ranges::none_of(flatten_results(result), is_untyped) ||
        &entry == registry_.find(call)) {
      return result;
    }
    Values values = matched(result);
    const Types types = custom.result_types(declared_types(values, first_new));
    for (size_t i = 0; i < values.size(); ++i) {
      if (!is_untyped(values[i])) continue;
      values[i] =
          pin(g_.typed_op("Identity", {fitted(g_, values[i], types[i])}, {}, {types[i]})).output();
    }
    return nest_results(traced, values);
  }

  for (const Node* node : drafted) {
    if (const Node* found = find_node(*node, is_custom); found && !options_.allow_custom_nodes) {
      fail("its symbolic writes {}, and custom_ops=\"forbid\" rules out a custom node",
           found->op());
    }
  }
  const Types declared = declared_types(matched(result), first_new);
  erase_foreign(drafted);
  const size_t assumed = context_.assumptions.size();
  const Types types = custom.result_types(declared);
  Node& stand_in = custom.emit(types);
  if (traced.attributes.has(aten::kRandom) && !entry.kernel) {
    stand_in.metadata[custom_format::kPlaceholderKey] = "";
  }
  write_as(g_, stand_in, [&] {
    Values values = matched(entry.symbolic(g_, call));
    walk(g_.graph(), [](Node& node) {
      if (std::ranges::any_of(node.outputs(), is_untyped)) pin(node);
    });
    for (size_t i = 0; i < values.size(); ++i) values[i] = fitted(g_, values[i], types[i]);
    return values;
  });
  context_.assumptions.resize(assumed);
  return nest_results(traced, stand_in.outputs());
}

Operand Lowerer::lower_as_custom_node(const Call& call, const std::string& reason,
                                      const Entry& entry) {
  if (!options_.allow_custom_nodes) {
    unsupported(
        "{}, and custom_ops=\"forbid\" rules out a custom node",
        call.node().is(aten::kFunction) ? "its kernel is not made of PyTorch operators" : reason);
  }
  if (!hooks_.observed_types || aten::traced_results(call.node()).empty())
    unsupported("{}", reason);
  const CustomNodes custom{context_, registry_, hooks_, call, entry};
  return nest_results(call.node(), custom.emit(custom.result_types()).outputs());
}

}  // namespace symport
