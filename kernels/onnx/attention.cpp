// Attention, and the rotary embedding of its positions.
#include <ATen/ATen.h>

#include <cmath>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

// [batch, length, heads * size] as [batch, heads, length, size].
at::Tensor with_heads(const Arguments& in, In x, std::string_view count_attribute) {
  if (x.dim() == 4) return x;
  return x.unflatten(2, {in.attributes.integer(count_attribute), -1}).transpose(1, 2);
}

at::Tensor without_heads(In x, int64_t rank) {
  return rank == 4 ? x : x.transpose(1, 2).flatten(2);
}

at::Tensor mask_scores(const Arguments& in, at::Tensor scores) {
  if (in.has(3) && in[3].scalar_type() == at::kBool) {
    scores = scores.masked_fill(in[3].logical_not(), -INFINITY);
  } else if (in.has(3)) {
    scores = scores + in[3].expand_as(scores);
  }
  if (!in.flag("is_causal")) return scores;
  const int64_t past = in.has(4) ? in[4].size(2) : 0;
  return scores.masked_fill(at::ones(scores.sizes().slice(2), at::kBool).triu(past + 1), -INFINITY);
}

Results attention(const Arguments& in) {
  const at::Tensor query = at_least_float(with_heads(in, in[0], "q_num_heads"));
  at::Tensor key = with_heads(in, in[1], "kv_num_heads");
  at::Tensor value = with_heads(in, in[2], "kv_num_heads");
  if (in.has(4)) key = at::cat({in[4], key}, 2);
  if (in.has(5)) value = at::cat({in[5], value}, 2);
  const auto for_each_head = [&](In x) {
    const at::Tensor wide = x.to(query.scalar_type());
    if (x.size(1) == query.size(1)) return wide;
    if (x.size(1) == 0 || query.size(1) % x.size(1) != 0) fail("the heads do not form groups");
    return wide.repeat_interleave(query.size(1) / x.size(1), 1);
  };

  const double scale =
      in.attributes.has("scale") ? in.real("scale", 1) : 1 / std::sqrt(query.size(3));
  const double cap = in.real("softcap", 0);
  const int64_t shown_stage = in.wants(3) ? in.attributes.integer("qk_matmul_output_mode", 0) : -1;
  at::Tensor shown;
  at::Tensor scores = at::matmul(query * scale, for_each_head(key).transpose(2, 3));
  if (shown_stage == 0) shown = scores;
  if (cap > 0) scores = (scores / cap).tanh() * cap;
  if (shown_stage == 1) shown = scores;
  scores = mask_scores(in, scores);
  if (shown_stage == 2) shown = scores;
  scores = scores.softmax(-1);
  if (shown_stage == 3) shown = scores;

  const at::ScalarType type = in[0].scalar_type();
  const at::Tensor y = without_heads(at::matmul(scores, for_each_head(value)), in[0].dim());
  return AtenTensors{y.to(type), key, value, shown.defined() ? shown.to(type) : shown};
}

Results rotary_embedding(const Arguments& in) {
  const at::Tensor x = with_heads(in, in[0], "num_heads");
  int64_t rotated = in.attributes.integer("rotary_embedding_dim", 0);
  if (rotated == 0) rotated = x.size(3);
  const auto angles = [&](In cache) {
    if (!in.has(3)) return cache.unsqueeze(1);
    return at::embedding(cache, checked_indices(in[3], cache.size(0))).unsqueeze(1);
  };
  const at::Tensor cosine = angles(in[1]);
  const at::Tensor sine = angles(in[2]);
  const int64_t pair_axis = in.flag("interleaved") ? 4 : 3;
  const at::Tensor pairs =
      x.narrow(3, 0, rotated)
          .unflatten(3, pair_axis == 4 ? Ints{rotated / 2, 2} : Ints{2, rotated / 2});
  const at::Tensor a = pairs.select(pair_axis, 0);
  const at::Tensor b = pairs.select(pair_axis, 1);
  const at::Tensor turned = at::stack({a * cosine - b * sine, a * sine + b * cosine}, pair_axis);
  return without_heads(at::cat({turned.flatten(3), x.slice(3, rotated)}, 3), in[0].dim());
}

}  // namespace

void add_attention(Kernels& kernels) {
  kernels["Attention"] = {attention, same_type({0, 1, 4})};
  kernels["RotaryEmbedding"] = {rotary_embedding, same_type({0, 1, 2})};
}

}  // namespace symport::reference
