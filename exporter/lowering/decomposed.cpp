// The long tail: an operator without a symbolic is lowered as the operators that it is made of.

#include <algorithm>

#include "exporter/lowering/lowerer.h"
#include "ir/scope_exit.h"

namespace symport {

std::optional<Operand> Lowerer::lower_decomposed(const Call& call) {
  // PyTorch describes some operators by primitives that are in turn computed by those operators.
  const std::string overload = call.name() + "." + call.overload();
  if (!hooks_.decompose || !call.name().starts_with("aten::") ||
      std::ranges::count(decomposing_, overload)) {
    return std::nullopt;
  }
  const std::shared_ptr<const Decomposition> parts = hooks_.decompose(call, g_.model().dims);
  if (!parts) return std::nullopt;

  decomposing_.push_back(overload);
  Operands outer = std::exchange(lowered_.operands, Operands(parts->model.value_count()));
  const ScopeExit leave([&] {
    lowered_.operands = std::move(outer);
    decomposing_.pop_back();
  });
  Operands results = lower_parts(parts->model.graph(), call.arguments());

  const size_t count = results.size() - parts->conditions.size();
  for (size_t i = 0; i < parts->conditions.size(); ++i) {
    const Operand& holds = results[count + i];
    if (holds.constant() == 1) continue;
    if (holds.constant() == 0) unsupported("needs {}", parts->conditions[i]);
    context_.assumptions.push_back({truth_of(holds), parts->conditions[i], g_.origin()});
  }
  results.resize(count);
  return count == 1 ? results.front() : Operand::list(results);
}

// All or nothing: one part without a translation sends the whole operator to the last resort.
Operands Lowerer::lower_parts(const Graph& graph, const Operands& arguments) {
  bind(graph.inputs(), arguments);
  for (Node* node = graph.first(); node; node = node->next()) {
    const Operands inputs = operands_of(node->inputs());
    try {
      std::optional<Operands> results = lower_primitive(*node, inputs);
      if (!results) {
        results = split_result(translate(Call(context_, *node, inputs)), node->outputs().size());
      }
      bind(node->outputs(), *results);
    } catch (const ExportError& error) {
      unsupported("uses {}: {}", node->op(), error.what());
    }
  }
  return operands_of(graph.outputs());
}

}  // namespace symport
