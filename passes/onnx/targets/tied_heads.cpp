#include "passes/onnx/targets/tied_heads.h"

#include <algorithm>

#include "passes/onnx/rewriter.h"
#include "passes/onnx/simplify/match.h"

namespace symport::targets {
namespace {

// With fewer, the packed copy is the faster one.
constexpr int64_t kFewestColumns = 4096;

bool is_wide_table(Value weight) {
  const auto looks_up = [](const Use& use) { return use.node->is("Gather") && use.index == 0; };
  return weight.constant() && weight.dtype() == DType::Float32 && weight.rank() == 2 &&
         weight.dim(1).constant_term() >= kFewestColumns &&
         std::ranges::any_of(weight.uses(), looks_up);
}

bool add_single_token_head(Rewriter& g, Node& node) {
  if (!node.is("MatMul") || !simplify::is_typed(node) || !is_wide_table(node.input(1)))
    return false;
  const Value x = node.input(0);
  const Value table = node.input(1);
  const Dim rows = product({x.shape().begin(), x.shape().end() - 1});
  if (rows.is_constant()) return false;
  const Value count = g.dims({rows});
  const auto times = [&](Value weight) {
    return g.typed_op("MatMul", {x, weight}, {}, {node.output().type()}).outputs();
  };
  const auto times_stored = [&] {
    const Values factors{count, g.dims(table.shape())};
    const Value sizes = g.typed_op("Mul", factors, {}, {{DType::Int64, {2}}}).output();
    return times(g.typed_op("Reshape", {table, sizes}, {}, {table.type()}).output());
  };
  const Value is_single = g.op("Equal", {count, g.integer(1)});
  return g.replace(node, g.branch(is_single, times_stored, [&] { return times(table); }));
}

}  // namespace

void add_single_token_heads(Model& model) {
  if (!model.caches.empty()) rewrite(model, add_single_token_head, 1);
}

}  // namespace symport::targets
