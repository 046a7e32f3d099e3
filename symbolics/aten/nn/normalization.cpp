#include "symbolics/aten/nn/normalization.h"

#include <cfloat>

#include "symbolics/aten/nn/families.h"

namespace symport::nn {
namespace {

// The statistics keep their axes, and all are in the type that PyTorch computes in.
struct Standardized {
  Expr values, mean, variance, inverse_deviation;
};

Standardized standardize(const Expr& input, const Ints& axes, double eps) {
  const Expr x = input.widened();
  const Expr mean = x.mean(axes, true);
  const Expr variance = (x - mean).squared().mean(axes, true);
  const Expr inverse_deviation = 1 / sqrt(variance + eps);
  return {(x - mean) * inverse_deviation, mean, variance, inverse_deviation};
}

Expr channel_affine(Expr x, const Call& call) {
  if (call.has("weight")) x = x * per_channel(call.tensor("weight"), x);
  return call.has("bias") ? x + per_channel(call.tensor("bias"), x) : x;
}

// Statistics have the type of the parameters, which may be wider than the input's.
DType statistics_type(const Call& call) {
  for (const char* name : {"weight", "bias", "running_mean"}) {
    if (call.has(name)) return call.tensor(name).dtype();
  }
  return call.tensor("input").dtype();
}

Value parameter_or(const Call& call, std::string_view name, double fallback, const Expr& x) {
  return call.has(name) ? x.like(call.tensor(name))
                        : full(x.builder(), {x.dim(1)}, fallback, x.dtype());
}

// The standard operators hold epsilon as a float32, and runtimes compute them in float32.
bool needs_formula(Value x) { return x.dtype() == DType::Float64; }

Expr with_running_statistics(Builder& g, const Call& call) {
  const Expr input = argument(g, call, "input");
  const Expr x = input.to(statistics_type(call));
  const Expr mean = x.like(call.tensor("running_mean"));
  const Expr variance = x.like(call.tensor("running_var"));
  if (needs_formula(x)) {
    const Expr deviation = sqrt(variance + call.real("eps"));
    return channel_affine((x - per_channel(mean, x)) / per_channel(deviation, x), call);
  }
  const Values inputs{x, parameter_or(call, "weight", 1, x), parameter_or(call, "bias", 0, x), mean,
                      variance};
  return x.with(g.op("BatchNormalization", inputs, {{"epsilon", call.real("eps")}}))
      .to(input.dtype());
}

Standardized over_batch(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "input");
  return standardize(x, axes_except(1, x.rank()), call.real("eps"));
}

// The output, and the mean and inverse deviation that the backward pass uses.
Values batch_norm_results(Builder& g, const Call& call, bool training) {
  const Value x = call.tensor("input");
  const DType dtype = statistics_type(call);
  if (!training) {
    const Value none = full(g, {0}, 0, dtype);
    return {with_running_statistics(g, call), none, none};
  }
  const Standardized batch = over_batch(g, call);
  return {channel_affine(batch.values, call).to(x.dtype()),
          batch.mean.reshape({x.dim(1)}).to(dtype),
          batch.inverse_deviation.reshape({x.dim(1)}).to(dtype)};
}

Values updated_running_statistics(Builder& g, const Call& call, bool training) {
  const Expr mean(g, call.optional_tensor("running_mean"));
  const Expr variance(g, call.optional_tensor("running_var"));
  if (!training) return {mean, variance};
  const Dim count = product(with_size(call.tensor("input").shape(), 1, 1));
  const Standardized batch = over_batch(g, call);
  const double momentum = call.real("momentum");
  const auto blend = [&](const Expr& old, const Expr& seen) {
    return old * (1 - momentum) + seen.reshape(old.shape()) * momentum;
  };
  return {blend(mean, batch.mean), blend(variance, batch.variance * count / (count - 1))};
}

Operand batch_norm(Builder& g, const Call& call) {
  // PyTorch passes an empty input on, even one without channels.
  if (product(call.tensor("input").shape()) == 0) return call["input"];
  return batch_norm_results(g, call, call.flag("training")).front();
}

// What a variant of native_batch_norm returns besides its three results.
struct BatchNormVariant {
  bool always_trains = false;
  bool reserve = false;
  bool running_statistics = false;

  Operand operator()(Builder& g, const Call& call) const {
    const bool training = always_trains || call.flag("training");
    Values results = batch_norm_results(g, call, training);
    if (reserve) results.push_back(full(g, {0}, 0, DType::UInt8));
    if (running_statistics) {
      for (const Value updated : updated_running_statistics(g, call, training))
        results.push_back(updated);
    }
    return results;
  }
};

Operand batch_norm_impl_index(Builder& g, const Call& call) {
  Operands results = BatchNormVariant{.reserve = true}(g, call).items();
  results.emplace_back(Dim(0));
  return results;
}

Expr normalize_instances(const Expr& x, Value weight, Value bias, double eps) {
  return x.with(x.builder().op("InstanceNormalization", {x, weight, bias}, {{"epsilon", eps}}));
}

Operand instance_norm(Builder& g, const Call& call) {
  if (!call.flag("use_input_stats")) return with_running_statistics(g, call);
  const Expr x = argument(g, call, "input");
  const double eps = call.real("eps");
  if (needs_formula(x))
    return channel_affine(standardize(x, axes_between(2, x.rank()), eps).values, call);
  return normalize_instances(x, parameter_or(call, "weight", 1, x),
                             parameter_or(call, "bias", 0, x), eps);
}

Expr normalize_groups(Builder& g, const Call& call, const Dim& groups) {
  const Expr input = argument(g, call, "input");
  const Expr x = in_groups(input.widened(), groups);
  const double eps = call.real("eps");
  const Expr y = needs_formula(x) ? standardize(x, {2}, eps).values
                                  : normalize_instances(x, full(g, {groups}, 1, x.dtype()),
                                                        full(g, {groups}, 0, x.dtype()), eps);
  return channel_affine(y.reshape(input.shape()), call).to(input.dtype());
}

Operand group_norm(Builder& g, const Call& call) {
  return normalize_groups(g, call, call.size("num_groups"));
}

Operand native_group_norm(Builder& g, const Call& call) {
  const Dim groups = call.size("group");
  const Standardized each =
      standardize(in_groups(argument(g, call, "input"), groups), {2}, call.real("eps"));
  const DType dtype = statistics_type(call);
  return Values{normalize_groups(g, call, groups), each.mean.squeeze({2}).to(dtype),
                each.inverse_deviation.squeeze({2}).to(dtype)};
}

Operand layer_norm(Builder& g, const Call& call) {
  return normalize_layer(argument(g, call, "input"), normalized_axes(call),
                         call.optional_tensor("weight"), call.optional_tensor("bias"),
                         call.real("eps"));
}

Operand native_layer_norm(Builder& g, const Call& call) {
  const Standardized each =
      standardize(argument(g, call, "input"), normalized_axes(call), call.real("eps"));
  const DType dtype = statistics_type(call);
  return Operands{layer_norm(g, call), each.mean.to(dtype), each.inverse_deviation.to(dtype)};
}

double rms_epsilon(const Call& call) {
  if (call.has("eps")) return call.real("eps");
  return call.tensor("input").dtype() == DType::Float64 ? DBL_EPSILON : FLT_EPSILON;
}

Expr inverse_rms(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "input").widened();
  return 1 / sqrt(x.squared().mean(normalized_axes(call), true) + rms_epsilon(call));
}

Operand rms_norm(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "input");
  const Value weight = call.optional_tensor("weight");
  if (needs_formula(x) || !weight || weight.dtype() != x.dtype()) {
    const Expr y = x.widened() * inverse_rms(g, call);
    return (weight ? y * weight : y).to(x.dtype());
  }
  return g.op("RMSNormalization", {x, weight},
              {{"axis", -std::ssize(normalized_axes(call))}, {"epsilon", rms_epsilon(call)}});
}

Operand fused_rms_norm(Builder& g, const Call& call) {
  return Operands{rms_norm(g, call), inverse_rms(g, call)};
}

Operand weight_norm_interface(Builder& g, const Call& call) {
  const Expr v = argument(g, call, "v");
  // Here -1 means the whole tensor.
  const int64_t kept = call.integer("dim") == -1 ? v.rank() : call.axis("dim", v);
  const Expr norm = sqrt(v.widened().squared().sum(axes_except(kept, v.rank()), true));
  return Values{(v.widened() * (norm.like(call.tensor("g")) / norm)).to(v.dtype()), norm};
}

Operand weight_norm(Builder& g, const Call& call) {
  return weight_norm_interface(g, call).items()[0];
}

}  // namespace

Expr per_channel(Value vector, const Expr& x) { return x.like(vector).trailing(x.rank() - 2); }

Ints normalized_axes(const Call& call) {
  const int64_t rank = call.tensor("input").rank();
  return axes_between(rank - std::ssize(call.sizes("normalized_shape")), rank);
}

Expr in_groups(const Expr& x, const Dim& groups) {
  return x.reshape(
      {x.dim(0), groups, floor_div(x.dim(1), groups) * product(sizes_between(x, 2, x.rank()))});
}

Expr normalize_layer(const Expr& input, const Ints& axes, Value weight, Value bias, double eps) {
  const Expr x = weight ? input.to(weight.dtype()) : input;
  const Shape sizes = sizes_between(x, axes.front(), x.rank());
  if (needs_formula(x) || product(sizes) == 0) {
    Expr y = standardize(x, axes, eps).values;
    if (weight) y = y * weight;
    return (bias ? y + bias : y).to(input.dtype());
  }
  Builder& g = x.builder();
  const Values inputs{x, weight ? weight : full(g, sizes, 1, x.dtype()),
                      bias ? x.like(bias) : bias};
  const Value y =
      g.op("LayerNormalization", inputs, {{"axis", -std::ssize(axes)}, {"epsilon", eps}});
  return x.with(y).to(input.dtype());
}

void register_normalization(Registry& registry) {
  using Variant = BatchNormVariant;
  registry.add("aten::batch_norm", batch_norm);
  registry.add("aten::native_batch_norm", Variant{});
  registry.add("aten::_native_batch_norm_legit", Variant{});
  registry.add("aten::_native_batch_norm_legit_no_training", Variant{});
  registry.add("aten::_native_batch_norm_legit_functional", Variant{.running_statistics = true});
  registry.add("aten::_batch_norm_no_update", Variant{.reserve = true});
  registry.add("aten::_batch_norm_with_update", Variant{.always_trains = true, .reserve = true});
  registry.add("aten::_batch_norm_with_update_functional",
               Variant{.always_trains = true, .reserve = true, .running_statistics = true});
  registry.add("aten::_batch_norm_impl_index", batch_norm_impl_index);
  registry.add("aten::instance_norm", instance_norm);
  registry.add("aten::group_norm", group_norm);
  registry.add("aten::native_group_norm", native_group_norm);
  registry.add("aten::layer_norm", layer_norm);
  registry.add("aten::native_layer_norm", native_layer_norm);
  registry.add("aten::rms_norm", rms_norm);
  registry.add("aten::_fused_rms_norm", fused_rms_norm);
  registry.add("aten::_weight_norm", weight_norm);
  registry.add("aten::_weight_norm_interface", weight_norm_interface);
}

}  // namespace symport::nn
