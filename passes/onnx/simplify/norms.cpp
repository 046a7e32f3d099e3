// Layer and RMS normalisation that a model spells out, as the standard operators.
#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

constexpr int kFirstOpsetWithLayerNorm = 17;
constexpr int kFirstOpsetWithRmsNorm = 23;

// What the value is the mean of along the last axis, or absent.
Value averaged(Value value) {
  const Node* mean = made_by(value, "ReduceMean");
  if (!mean || mean->attributes.integer("keepdims", 1) == 0) return {};
  const std::optional<Ints> axes = literal_integers(mean->input(1));
  const Value x = mean->input(0);
  return axes == Ints{-1} || axes == Ints{x.rank() - 1} ? x : Value();
}

bool is_square_of(Value value, Value x) {
  const Node* node = made_only_for_user(value);
  if (!node || node->input(0) != x) return false;
  if (node->is("Mul")) return node->input(1) == x;
  return node->is("Pow") && scalar_literal(node->input(1)) == 2;
}

// weight * x / sqrt(mean(x^2) + epsilon)
struct Normalized {
  Value x;
  Value weight;
  double epsilon;
};

bool is_one_for_each_feature(Value parameter, Value x) {
  return x.dim(-1).constant().value_or(0) > 0 && parameter.shape() == Shape{x.dim(-1)};
}

std::optional<Normalized> as_normalized(const Node& scaling) {
  if (scaling.output().dtype() != DType::Float32) return std::nullopt;
  const size_t place = made_only_for_user(scaling.input(0), "Div") ? 0 : 1;
  const Node* quotient = made_only_for_user(scaling.input(place), "Div");
  const Node* root = quotient ? made_only_for_user(quotient->input(1), "Sqrt") : nullptr;
  const Node* sum = root ? made_only_for_user(root->input(0), "Add") : nullptr;
  if (!sum) return std::nullopt;
  const Value x = quotient->input(0);
  const Value weight = scaling.input(1 - place);
  const Value epsilon = beside(*sum, [&](Value term) { return is_square_of(averaged(term), x); });
  if (!epsilon || !scalar_literal(epsilon)) return std::nullopt;
  if (!is_one_for_each_feature(weight, x)) return std::nullopt;
  return Normalized{x, weight, *scalar_literal(epsilon)};
}

// What the value is after subtracting its mean, or absent.
Value uncentered(Value value) {
  const Node* difference = made_by(value, "Sub");
  const bool is_centered = difference && averaged(difference->input(1)) == difference->input(0);
  return is_centered ? difference->input(0) : Value();
}

bool fuse_layer_norm(Rewriter& g, Node& node) {
  const std::optional<Normalized> found = as_normalized(node);
  const Value x = found ? uncentered(found->x) : Value();
  return x && g.replace(node, g.op("LayerNormalization", {x, found->weight},
                                   {{"epsilon", found->epsilon}}));
}

bool bias_in_layer_norm(Rewriter& g, Node& node) {
  for (const size_t place : {0, 1}) {
    const Node* norm = made_only_for_user(node.input(place), "LayerNormalization");
    if (!norm || norm->input(2) || norm->outputs().size() != 1) continue;
    const Value x = norm->input(0);
    const Value bias = node.input(1 - place);
    if (norm->axis("axis", -1) != x.rank() - 1 || !is_one_for_each_feature(bias, x)) continue;
    return g.replace(node, g.op(norm->op(), {x, norm->input(1), bias}, norm->attributes));
  }
  return false;
}

bool fuse_rms_norm(Rewriter& g, Node& node) {
  const std::optional<Normalized> found = as_normalized(node);
  return found && g.replace(node, g.op("RMSNormalization", {found->x, found->weight},
                                       {{"epsilon", found->epsilon}}));
}

}  // namespace

void register_norms(Rules& rules, int target_opset) {
  if (target_opset >= kFirstOpsetWithLayerNorm) {
    rules.add({"Mul"}, fuse_layer_norm);
    rules.add({"Add"}, bias_in_layer_norm);
  }
  if (target_opset >= kFirstOpsetWithRmsNorm) rules.add({"Mul"}, fuse_rms_norm);
}

}  // namespace symport::simplify
