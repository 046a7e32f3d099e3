// The last resort: a node that symport's runtime library runs by calling PyTorch.
#include "exporter/lowering/lowerer.h"
#include "kernels/custom/dispatcher.h"
#include "passes/aten/vocabulary.h"
#include "symbolics/custom/operator_node.h"
#include "symbolics/promotion.h"

namespace symport {
namespace {

Node& emit_function_node(Builder& g, const Call& call, const Types& types) {
  Values inputs;
  for (const Operand& argument : call.arguments()) {
    const bool is_float = argument.is(Operand::Kind::Float);
    inputs.push_back(argument.is(Operand::Kind::Complex) ? argument.value()
                     : is_float                          ? to_tensor(g, argument, DType::Float64)
                                                         : call.to_tensor(argument));
  }
  const Attributes& traced = call.node().attributes;
  Attributes attributes{*traced.find(custom_format::kFunction),
                        *traced.find(custom_format::kArguments)};
  if (traced.has(aten::kWrites))
    attributes.set({custom_format::kWritten, traced.integers(aten::kWrites)});
  Node& node = g.typed_op(custom_format::kFunctionNode, inputs, attributes, types);
  node.kernel = call.node().kernel;
  return node;
}

}  // namespace

Operand Lowerer::lower_as_custom_node(const Call& call, const std::string& reason) {
  const bool is_function = call.node().is(aten::kFunction);
  if (!options_.allow_custom_nodes) {
    unsupported("{}, and custom_ops=\"forbid\" rules out a custom node",
                is_function ? "its kernel is not made of PyTorch operators" : reason);
  }
  if (!hooks_.observed_types || aten::traced_results(call.node()).empty())
    unsupported("{}", reason);

  const Types types = hooks_.observed_types(call, g_.model().dims);
  Node& node =
      is_function ? emit_function_node(g_, call, types) : emit_operator_node(g_, call, types);
  if (!is_function) node.kernel = dispatcher_kernel();

  auto next = node.outputs().begin();
  const auto take = [&](Value like) {
    if (!like.type().is_known_tensor()) return Operand();
    return is_complex(like.dtype()) ? Operand::complex(*next++) : Operand(*next++);
  };
  Operands results;
  for (const Value output : call.node().outputs()) {
    const Node* unpack = aten::unpacking_of(output);
    Operands pieces;
    for (const Value piece : unpack ? unpack->outputs() : Values{}) pieces.push_back(take(piece));
    results.push_back(unpack ? Operand::list(pieces) : take(output));
  }
  return results.size() == 1 ? results.front() : Operand::list(results);
}

}  // namespace symport
