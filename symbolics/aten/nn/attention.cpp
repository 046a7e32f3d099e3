#include <array>
#include <cmath>

#include "symbolics/aten/nn/dropout.h"
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/linear.h"
#include "symbolics/aten/nn/normalization.h"
#include "symbolics/aten/nn/spatial.h"

namespace symport::nn {
namespace {

// A product in which each head of b may serve several heads of a. Those take turns as rows, so
// that b is not copied.
Expr grouped_matmul(const Expr& a, const Expr& b, bool grouped) {
  if (!grouped || a.dim(-3) == b.dim(-3) || b.dim(-3) == 1) return matmul(a, b);
  const Dim rows = floor_div(a.dim(-3), b.dim(-3)) * a.dim(-2);
  const Expr result = matmul(a.reshape(with_last_sizes(a, {b.dim(-3), rows, a.dim(-1)})), b);
  return result.reshape(with_last_sizes(result, {a.dim(-3), a.dim(-2), b.dim(-1)}));
}

// Sums a gradient over the heads that shared one.
Expr sum_over_groups(const Expr& x, const Dim& heads) {
  return x.dim(-3) == heads ? x : x.split(-3, {heads, floor_div(x.dim(-3), heads)}).sum({-3});
}

Expr scale_of(const Call& call, const Expr& query) {
  if (call.has("scale")) return query.with(call.tensor("scale", query.dtype()));
  if (const std::optional<int64_t> width = query.dim(-1).constant())
    return query.like(1 / std::sqrt(*width));
  return 1 / sqrt(query.like(query.dim(-1)));
}

Expr softmax(const Expr& x) { return x.apply("Softmax", {{"axis", x.rank() - 1}}); }

// What is added to the scores; absent if nothing is masked.
Expr mask_bias(const Call& call, const Expr& query, const Dim& keys) {
  Builder& g = query.builder();
  Expr bias(g, call.optional_tensor("attn_mask"));
  if (bias.is_present()) {
    bias = bias.dtype() == DType::Bool ? where(bias, query.like(0), -kInfinity) : query.like(bias);
  }
  // Each position sees the first.
  if (!call.flag("is_causal") || provably_less_equal(keys, 1)) return bias;
  const Expr is_past = counting(g, keys) <= counting(g, query.dim(-2)).trailing(1);
  return where(is_past, bias.is_present() ? bias : query.like(0), -kInfinity);
}

struct Attention {
  Expr scores;
  Expr weights;
  // 0 for the rows that are wholly masked, whose weights are finite but mean nothing; absent if
  // there can be none. Such rows are found in the mask, which is small and which layers share.
  Value is_live;

  Expr cleared(const Expr& rows) const { return is_live ? rows * is_live : rows; }
};

Attention attend(Builder& g, const Call& call, bool grouped) {
  const Expr query = argument(g, call, "query").widened();
  const Expr key = query.like(call.tensor("key"));
  Expr scores = grouped_matmul(query * scale_of(call, query), key.transposed(), grouped);
  Expr bias = mask_bias(call, query, key.dim(-2));
  Value is_live;
  if (call.has("attn_mask")) {
    // By a sum, as ONNX Runtime's symbolic shape inference does not read the axes of a ReduceMax.
    const Expr is_dead = query.like(bias != -kInfinity).sum({-1}, true) == 0;
    bias = where(is_dead, 0, bias);
    is_live = query.like(!is_dead);
  }
  if (bias.is_present()) scores = scores + bias;
  return {scores, drop(softmax(scores), call.real("dropout_p")), is_live};
}

Expr attended_values(const Attention& attention, const Call& call, bool grouped) {
  const Value value = call.tensor("value");
  const Expr mixed = grouped_matmul(attention.weights, attention.weights.like(value), grouped);
  return attention.cleared(mixed).to(value.dtype());
}

Operand scaled_dot_product_attention(Builder& g, const Call& call) {
  const bool grouped = call.flag("enable_gqa");
  return attended_values(attend(g, call, grouped), call, grouped);
}

Operand attention_math(Builder& g, const Call& call) {
  if (call.has("dropout_mask")) unsupported("the argument 'dropout_mask'");
  const bool grouped = call.flag("enable_gqa");
  const Attention attention = attend(g, call, grouped);
  const Expr output = attended_values(attention, call, grouped);
  return Values{output, output.like(attention.cleared(attention.weights))};
}

Operand flash_attention(Builder& g, const Call& call) {
  const Attention attention = attend(g, call, true);
  const Expr top = attention.scores.amax({-1}, true);
  const Expr log_total = log(exp(attention.scores - top).sum({-1}, true)) + top;
  return Values{attended_values(attention, call, true), attention.cleared(log_total).squeeze({-1})};
}

Operand flash_attention_backward(Builder& g, const Call& call) {
  const Attention attention = attend(g, call, true);
  const Expr weights = attention.cleared(attention.weights);
  const Expr grad = weights.like(call.tensor("grad_out"));
  const Expr query = weights.like(call.tensor("query"));
  const Expr key = weights.like(call.tensor("key"));
  const Expr value = weights.like(call.tensor("value"));
  const Expr by_weight = grouped_matmul(grad, value.transposed(), true);
  const Expr by_score =
      weights * (by_weight - (by_weight * weights).sum({-1}, true)) * scale_of(call, query);
  const DType dtype = call.tensor("query").dtype();
  return Values{grouped_matmul(by_score, key, true).to(dtype),
                sum_over_groups(matmul(by_score.transposed(), query), key.dim(-3)).to(dtype),
                sum_over_groups(matmul(weights.transposed(), grad), value.dim(-3)).to(dtype)};
}

// The fused kernels that nn.MultiheadAttention and nn.TransformerEncoderLayer call in inference.

// The output, and the weights of each head.
std::pair<Expr, Expr> multi_head(const Call& call, const std::array<Expr, 3>& inputs,
                                 const Dim& heads) {
  Builder& g = inputs[0].builder();
  const Dim width = call.size("embed_dim");
  const auto project = [&](int64_t part) {
    const Expr y =
        linear(inputs[part], argument(g, call, "qkv_weight").narrow(0, width * part, width),
               argument(g, call, "qkv_bias").narrow(0, width * part, width));
    return y.split(2, {heads, floor_div(width, heads)}).permute({0, 2, 1, 3});
  };
  const Expr query = project(0);
  Expr scores = matmul(query * scale_of(call, query), project(1).transposed());
  if (call.has("mask")) {
    Expr mask = argument(g, call, "mask");
    constexpr int64_t kKeyPadding = 1;
    if (mask.rank() == 2 && call.integer("mask_type") == kKeyPadding) mask = mask.unsqueeze({1, 2});
    scores = where(mask.to(DType::Bool), -kInfinity, scores);
  }
  const Expr weights = softmax(scores);
  const Expr mixed = matmul(weights, project(2)).permute({0, 2, 1, 3}).merged(2, 3);
  return {linear(mixed, argument(g, call, "proj_weight"), call.tensor("proj_bias")), weights};
}

Operand native_multi_head_attention(Builder& g, const Call& call) {
  const auto [output, weights] = multi_head(
      call, {argument(g, call, "query"), argument(g, call, "key"), argument(g, call, "value")},
      call.size("num_head"));
  if (!call.flag("need_weights")) return Operands{output, {}};
  return Values{output, call.flag("average_attn_weights") ? weights.mean({1}) : weights};
}

Operand transformer_encoder_layer(Builder& g, const Call& call) {
  const auto parameter = [&](std::string_view name, int layer) {
    return argument(g, call, fmt::format("{}_{}", name, layer));
  };
  const auto residual = [&](const Expr& x, int layer,
                            const std::function<Expr(const Expr&)>& block) {
    const auto norm = [&](const Expr& y) {
      return normalize_layer(y, {2}, parameter("norm_weight", layer), parameter("norm_bias", layer),
                             call.real("eps"));
    };
    return call.flag("norm_first") ? x + block(norm(x)) : norm(x + block(x));
  };
  const Expr attended = residual(argument(g, call, "src"), 1, [&](const Expr& x) {
    return multi_head(call, {x, x, x}, call.size("num_heads")).first;
  });
  return residual(attended, 2, [&](const Expr& x) {
    const Expr hidden = linear(x, parameter("ffn_weight", 1), parameter("ffn_bias", 1));
    return linear(hidden.apply(call.flag("use_gelu") ? "Gelu" : "Relu"), parameter("ffn_weight", 2),
                  parameter("ffn_bias", 2));
  });
}

}  // namespace

void register_attention(Registry& registry) {
  registry.add("aten::scaled_dot_product_attention", scaled_dot_product_attention);
  registry.add("aten::_scaled_dot_product_attention_math", attention_math);
  registry.add("aten::_scaled_dot_product_flash_attention_for_cpu", flash_attention);
  registry.add("aten::_scaled_dot_product_flash_attention_for_cpu_backward",
               flash_attention_backward);
  registry.add("aten::_native_multi_head_attention", native_multi_head_attention);
  registry.add("aten::_transformer_encoder_layer_fwd", transformer_encoder_layer);
}

}  // namespace symport::nn
