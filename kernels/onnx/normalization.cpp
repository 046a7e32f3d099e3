// Normalizations, softmax and losses.
#include <ATen/ATen.h>

#include "ir/shapes.h"
#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

double epsilon(const Arguments& in) { return in.real("epsilon", 1e-5); }

Results batch_normalization(const Arguments& in) {
  const at::Tensor x = at_least_float(in[0]);
  const auto normalize = [&](In mean, In variance) {
    const at::ScalarType type = x.scalar_type();
    return at::batch_norm(x, in[1].to(type), in[2].to(type), mean.to(type), variance.to(type),
                          false, 0, epsilon(in), false)
        .to(in[0].scalar_type());
  };
  if (!in.flag("training_mode")) return normalize(in[3], in[4]);
  Ints axes = axes_between(2, x.dim());
  axes.push_back(0);
  const auto [variance, mean] = at::var_mean(x, axes, false, false);
  const double momentum = in.real("momentum", 0.9);
  const auto update = [&](In running, In current) {
    return (running * momentum + current * (1 - momentum)).to(running.scalar_type());
  };
  return AtenTensors{normalize(mean, variance), update(in[3], mean), update(in[4], variance)};
}

Results group_normalization(const Arguments& in) {
  if (in[0].numel() == 0) return in[0];
  const int64_t groups =
      in.node.is("InstanceNormalization") ? in[0].size(1) : in.attributes.integer("num_groups");
  return at::group_norm(in[0], groups, in[1], in[2], epsilon(in));
}

// Stage one never runs in less than the input's precision, whatever stash_type allows.
Results layer_normalization(const Arguments& in) {
  const at::IntArrayRef sizes = in[0].sizes().slice(in.axis(-1));
  const bool fits = in[1].sizes() == sizes && (!in.has(2) || in[2].sizes() == sizes);
  if (fits && !in.wants(1)) return at::layer_norm(in[0], sizes, in[1], in.optional(2), epsilon(in));
  const auto [normalized, mean, inverse_deviation] =
      at::native_layer_norm(at_least_float(in[0]), sizes, {}, {}, epsilon(in));
  at::Tensor y = normalized * in[1].expand_as(normalized);
  if (in.has(2)) y = y + in[2].expand_as(y);
  const at::ScalarType stash = in.element_type("stash_type", at::kFloat);
  return AtenTensors{y.to(in[0].scalar_type()), mean.to(stash), inverse_deviation.to(stash)};
}

Results rms_normalization(const Arguments& in) {
  const at::Tensor x = at_least_float(in[0]);
  const at::Tensor mean_square = x.square().mean(axes_between(in.axis(-1), x.dim()), true);
  return (x * (mean_square + epsilon(in)).rsqrt()).to(in[1].scalar_type()) * in[1].expand_as(x);
}

Results lp_normalization(const Arguments& in) {
  const at::Tensor norm =
      at::linalg_vector_norm(in[0], in.attributes.integer("p", 2), Ints{in.axis(-1)}, true);
  return at::where(norm.eq(0), 0, in[0] / norm);
}

Results local_response_normalization(const Arguments& in) {
  const int64_t size = in.attributes.integer("size");
  const at::Tensor x = at_least_float(in[0]);
  const at::Tensor squares =
      at::constant_pad_nd(x.square().movedim(1, -1), {(size - 1) / 2, size / 2});
  const at::Tensor mean = squares.unfold(-1, size, 1).mean(-1).movedim(-1, 1);
  return (x / (mean * in.real("alpha", 1e-4) + in.real("bias", 1)).pow(in.real("beta", 0.75)))
      .to(in[0].scalar_type());
}

at::Tensor likelihood_loss(const Arguments& in, In log_probabilities) {
  const at::Tensor scores = at_least_float(log_probabilities);
  const at::Tensor is_ignored = in.attributes.has("ignore_index")
                                    ? in[1].eq(in.attributes.integer("ignore_index"))
                                    : at::zeros_like(in[1], at::kBool);
  const at::Tensor labels = checked_indices(in[1].masked_fill(is_ignored, 0), scores.size(1));
  const at::Tensor weights =
      in.has(2) ? at_least_float(in[2]).take(labels) : at::ones_like(labels, scores.options());
  at::Tensor loss =
      (-scores.gather(1, labels.unsqueeze(1)).squeeze(1) * weights).masked_fill(is_ignored, 0);
  const std::string reduction = in.attributes.text("reduction", "mean");
  if (reduction != "none") loss = loss.sum();
  if (reduction == "mean") loss = loss / weights.masked_fill(is_ignored, 0).sum();
  return loss.to(in[0].scalar_type());
}

Results cross_entropy(const Arguments& in) {
  const at::Tensor log_probabilities = in[0].log_softmax(1);
  return AtenTensors{likelihood_loss(in, log_probabilities), log_probabilities};
}

}  // namespace

void add_normalization(Kernels& kernels) {
  kernels["BatchNormalization"] = {batch_normalization, same_type({1, 2})};
  kernels["GroupNormalization"] = {group_normalization, SameType::All};
  kernels["InstanceNormalization"] = {group_normalization, SameType::All};
  kernels["LayerNormalization"] = {layer_normalization, SameType::All};
  kernels["LpNormalization"] = {lp_normalization};
  kernels["LRN"] = {local_response_normalization};
  kernels["RMSNormalization"] = {rms_normalization};
  kernels["Softmax"] = {+[](const Arguments& in) -> Results { return in[0].softmax(in.axis(-1)); }};
  kernels["LogSoftmax"] = {
      +[](const Arguments& in) -> Results { return in[0].log_softmax(in.axis(-1)); }};
  kernels["NegativeLogLikelihoodLoss"] = {
      +[](const Arguments& in) -> Results { return likelihood_loss(in, in[0]); },
      same_type({0, 2})};
  kernels["SoftmaxCrossEntropyLoss"] = {cross_entropy, same_type({0, 2})};
}

}  // namespace symport::reference
