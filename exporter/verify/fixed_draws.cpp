#include "exporter/verify/fixed_draws.h"

#include <algorithm>

#include "exporter/trace/ancestors.h"
#include "ir/expr.h"
#include "passes/onnx/rewriter.h"

namespace symport {
namespace {

// Scattered over (0, 1), and exact in integers, so that every runtime gives the same.
Expr scattered(Builder& g, const Node& node, const Shape& shape) {
  constexpr int64_t kPrime = 65521;
  constexpr int64_t kFactor = 40503;
  const int64_t start = node.origin ? node.origin->location.line : 0;
  Expr place = Expr(g, iota(g, product(shape))) + (start + 1);
  // A loop that draws until it is content must not get the same again.
  for (const Node* owner = &node; (owner = owner_of(owner->graph()));) {
    if (owner->is("Loop"))
      place = place * 31 + Expr(g, owner->attributes.graph("body").inputs()[0]) * 7919;
  }
  place = modulo(place, kPrime);
  const Expr number = modulo(place * (place + 1) * kFactor, kPrime).to(DType::Float32);
  return ((number + 0.5) * 0x1p-16).reshape(shape);
}

Values fixed(Builder& g, const Node& node) {
  const DType type = node.output().dtype();
  const Attributes& given = node.attributes;
  const Expr unit = scattered(g, node, node.output().shape());
  if (node.op().starts_with("RandomUniform")) {
    const double low = given.real("low", 0);
    return {(unit * (given.real("high", 1) - low) + low).to(type)};
  }
  if (node.op().starts_with("RandomNormal"))
    return {((unit * 4 - 2) * given.real("scale", 1) + given.real("mean", 0)).to(type)};
  const Expr operand(g, node.input(0));
  if (node.is("Bernoulli")) return {(unit < operand.to(DType::Float32)).to(type)};
  if (node.is("Multinomial"))
    return {(unit * Expr(g, g.dim(operand.dim(1))).to(DType::Float32)).to(DType::Int64).to(type)};
  const Expr is_kept = unit < 0.5;
  Values results{operand * is_kept.to(type), is_kept};
  results.resize(node.outputs().size());
  return results;
}

}  // namespace

bool draws_random_numbers(const Model& model) { return find_node(model.graph(), is_random); }

void fix_draws(Model& model) {
  if (!draws_random_numbers(model)) return;
  const auto fix = [](Rewriter& g, Node& node) {
    return is_random(node) && node.output().type().is_known_tensor() &&
           g.replace(node, fixed(g, node));
  };
  rewrite(model, fix, 1);
}

AtenTensors without_random(AtenTensors outputs, const Model& model,
                           const std::vector<Location>& calls) {
  std::vector<bool> is_reached(model.value_count());
  const auto reached = [&](Value value) { return value && is_reached[value.id()]; };
  const NodeTest is_drawn = [&](const Node& node) {
    return is_random(node) ||
           (!node.is_standard() && node.origin &&
            std::ranges::count(calls, node.origin->location)) ||
           std::ranges::any_of(node.inputs(), reached);
  };
  for (const Node* node = model.graph().first(); node; node = node->next()) {
    if (!find_node(*node, is_drawn) && std::ranges::none_of(captured_values(*node), reached))
      continue;
    for (const Value output : node->outputs()) is_reached[output.id()] = true;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (reached(model.graph().outputs()[i])) outputs[i].reset();
  }
  return outputs;
}

}  // namespace symport
