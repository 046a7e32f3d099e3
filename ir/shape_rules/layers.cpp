// Normalisations, attention, losses and recurrent layers.
#include <algorithm>

#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

Types infer_softmax(const Node& node, DimTable&) {
  node.axis("axis", -1);  // raises if it is out of range
  if (!is_floating(node.input(0).dtype())) reject(node, "the operand must be floating-point");
  return {node.input(0).type()};
}

Types infer_channel_norm(const Node& node, DimTable&) {
  const Value x = node.input(0);
  same_size(node, x.dim(1), shape_of_rank(node, 1, 1).front());
  return {{common_dtype(node), x.shape()}};
}

Types infer_batch_norm(const Node& node, DimTable&) {
  common_dtype(node, {1, 2});
  const Type statistics{common_dtype(node, {3, 4}), shape_of_rank(node, 3, 1)};
  return {node.input(0).type(), statistics, statistics};
}

Types infer_layer_norm(const Node& node, DimTable&) {
  const Value x = node.input(0);
  Type statistics{dtype_or(node, "stash_type", DType::Float32), x.shape()};
  std::fill(statistics.shape.begin() + node.axis("axis", -1), statistics.shape.end(), 1);
  return {{common_dtype(node), x.shape()}, statistics, statistics};
}

Types infer_rms_norm(const Node& node, DimTable&) {
  return {{node.input(1).dtype(), node.input(0).shape()}};
}

Types infer_dropout(const Node& node, DimTable&) {
  return {node.input(0).type(), {DType::Bool, node.input(0).shape()}};
}

Types infer_rotary_embedding(const Node& node, DimTable&) {
  return {{common_dtype(node, {0, 1, 2}), node.input(0).shape()}};
}

// An operand of Attention as [batch, heads, length, head size].
Shape by_heads(const Node& node, size_t place, std::string_view heads_attribute) {
  if (node.input(0).rank() == 4) return shape_of_rank(node, place, 4);
  const Shape& packed = shape_of_rank(node, place, 3);
  const int64_t heads = node.attributes.integer(heads_attribute);
  return {packed[0], heads, packed[1], floor_div(packed[2], heads)};
}

Types infer_attention(const Node& node, DimTable&) {
  const Shape query = by_heads(node, 0, "q_num_heads");
  Shape key = by_heads(node, 1, "kv_num_heads");
  Shape value = by_heads(node, 2, "kv_num_heads");
  same_size(node, query[3], key[3]);
  const Dim past = node.input(4) ? node.input(4).dim(2) : 0;
  key[2] = value[2] = past + same_size(node, key[2], value[2]);
  const Shape result = node.input(0).rank() == 4 ? Shape{query[0], query[1], query[2], value[3]}
                                                 : Shape{query[0], query[2], query[1] * value[3]};
  const DType dtype = common_dtype(node, {0, 1, 4});
  return {{dtype, result},
          {dtype, key},
          {common_dtype(node, {2, 5}), value},
          {dtype, {query[0], query[1], query[2], key[2]}}};
}

Types infer_loss(const Node& node, DimTable&) {
  require_indices(node, 1);
  const Value scores = node.input(0);
  const Shape& target = shape_of_rank(node, 1, scores.rank() - 1);
  const bool is_reduced = node.attributes.text("reduction", "mean") != "none";
  return {{common_dtype(node, {0, 2}), is_reduced ? Shape{} : target}, scores.type()};
}

Types infer_recurrent(const Node& node, DimTable&) {
  const Shape& x = shape_of_rank(node, 0, 3);
  same_size(node, x[2], shape_of_rank(node, 1, 3)[2]);
  const Dim hidden = shape_of_rank(node, 2, 3)[2];
  const Dim directions = node.attributes.text("direction", "") == "bidirectional" ? 2 : 1;
  const DType dtype = common_dtype(node, {0, 1, 2, 3, 5, 6, 7});
  if (node.attributes.integer("layout", 0) != 0) {
    const Type state{dtype, {x[0], directions, hidden}};
    return {{dtype, {x[0], x[1], directions, hidden}}, state, state};
  }
  const Type state{dtype, {directions, x[1], hidden}};
  return {{dtype, {x[0], directions, x[1], hidden}}, state, state};
}

}  // namespace

void register_layers(ShapeRules& rules) {
  add_all(rules, {"Hardmax", "LogSoftmax", "LpNormalization", "Softmax"}, infer_softmax);
  add_all(rules, {"LRN", "MeanVarianceNormalization"}, like_input);
  add_all(rules, {"GroupNormalization", "InstanceNormalization"}, infer_channel_norm);
  rules.add("BatchNormalization", infer_batch_norm);
  rules.add("LayerNormalization", infer_layer_norm);
  rules.add("RMSNormalization", infer_rms_norm);
  rules.add("Dropout", infer_dropout);
  rules.add("RotaryEmbedding", infer_rotary_embedding);
  rules.add("Attention", infer_attention);
  add_all(rules, {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"}, infer_loss);
  add_all(rules, {"GRU", "LSTM", "RNN"}, infer_recurrent);
}

}  // namespace symport::shape_rules
