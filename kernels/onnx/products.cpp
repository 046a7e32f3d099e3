// Matrix products, attention and Fourier transforms.
#include <ATen/ATen.h>

#include <cmath>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

using In = const at::Tensor&;

Results gemm(const Arguments& in) {
  const at::Tensor a = in.flag("transA") ? in[0].t() : in[0];
  const at::Tensor b = in.flag("transB") ? in[1].t() : in[1];
  const at::Tensor c = in.has(2) ? in[2] : at::zeros({}, a.options());
  return at::addmm(c, a, b, in.real("beta", 1), in.real("alpha", 1));
}

Results multiply_integers(const Arguments& in) {
  at::Tensor a = in[0].to(at::kDouble);
  at::Tensor b = in[1].to(at::kDouble);
  if (in.has(2)) a = a - (in[2].dim() == 1 && a.dim() > 1 ? in[2].unsqueeze(1) : in[2]);
  if (in.has(3)) b = b - in[3];
  // Sums of 8-bit products are exact in float64, whose product is much faster than that of int32.
  return at::matmul(a, b).to(at::kLong).to(at::kInt);
}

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

// Drops the last axis, which holds a real number or the two parts of a complex one.
at::Tensor as_signal(In x) {
  const at::Tensor wide = at_least_float(x);
  if (x.size(-1) == 1) return wide.squeeze(-1);
  if (x.size(-1) != 2) fail("the last axis must have size 1 or 2");
  return at::complex(wide.select(-1, 0), wide.select(-1, 1));
}

at::Tensor as_parts(In signal, at::ScalarType type) {
  return (signal.is_complex() ? at::view_as_real(signal.resolve_conj()) : signal.unsqueeze(-1))
      .to(type);
}

Results fourier_transform(const Arguments& in) {
  const int64_t axis = normalize_axis(in.has(2) ? in.integer(2) : -2, in[0].dim());
  const std::optional<int64_t> length = in.has(1) ? std::optional(in.integer(1)) : std::nullopt;
  const at::Tensor x = as_signal(in[0]);
  const at::ScalarType type = in[0].scalar_type();
  const bool is_onesided = in.flag("onesided");
  if (in.flag("inverse")) {
    return as_parts(is_onesided ? at::fft_irfft(x, length, axis) : at::fft_ifft(x, length, axis),
                    type);
  }
  return as_parts(is_onesided ? at::fft_rfft(x, length, axis) : at::fft_fft(x, length, axis), type);
}

Results short_time_transform(const Arguments& in) {
  const int64_t length = in.has(3) ? in.integer(3) : in[2].size(0);
  at::Tensor frames = as_signal(in[0]).unfold(1, length, in.integer(1));
  if (in.has(2)) frames = frames * in[2];
  return as_parts(in.flag("onesided", true) ? at::fft_rfft(frames) : at::fft_fft(frames),
                  in[0].scalar_type());
}

}  // namespace

void add_products(Kernels& kernels) {
  kernels["Attention"] = {attention, same_type({0, 1, 4})};
  kernels["Det"] = {+[](const Arguments& in) -> Results {
    return at::linalg_det(at_least_float(in[0])).to(in[0].scalar_type());
  }};
  kernels["DFT"] = {fourier_transform};
  kernels["Einsum"] = {+[](const Arguments& in) -> Results {
                         const std::string& equation = in.attributes.text("equation");
                         return at::einsum(equation, in.all()).to(in[0].scalar_type());
                       },
                       SameType::All};
  kernels["Gemm"] = {gemm, SameType::All};
  kernels["MatMul"] = {+[](const Arguments& in) -> Results { return at::matmul(in[0], in[1]); },
                       SameType::All};
  kernels["MatMulInteger"] = {multiply_integers};
  kernels["RotaryEmbedding"] = {rotary_embedding, same_type({0, 1, 2})};
  kernels["STFT"] = {short_time_transform, same_type({0, 2})};
}

}  // namespace symport::reference
