#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/normalization.h"

namespace symport::nn {
namespace {

// The gradient of the input, from that of the standardized values `unit`.
Expr through_statistics(const Expr& grad, const Expr& unit, const Expr& inverse_deviation,
                        const Ints& axes) {
  return (grad - grad.mean(axes, true) - unit * (grad * unit).mean(axes, true)) * inverse_deviation;
}

// Those of the gradients of the input, the weight and the bias that `output_mask` asks for.
Operand gradients(const Call& call, const Expr& by_input, const Expr& unit,
                  const Ints& shared_axes) {
  const DType dtype = call.tensor("input").dtype();
  const DType parameters = call.has("weight") ? call.tensor("weight").dtype() : dtype;
  const Expr grad = unit.like(call.tensor("grad_out"));
  const Values all{by_input.to(dtype), (grad * unit).sum(shared_axes).to(parameters),
                   grad.sum(shared_axes).to(parameters)};
  Operands results;
  for (const int64_t is_wanted : call.integers("output_mask")) {
    results.emplace_back(is_wanted != 0 ? all.at(results.size()) : Value());
  }
  return results;
}

Expr channel_gradient(const Expr& x, const Call& call) {
  const Expr grad = x.like(call.tensor("grad_out"));
  return call.has("weight") ? grad * per_channel(call.tensor("weight"), x) : grad;
}

Expr layer_gradient(const Expr& x, const Call& call) {
  const Expr grad = x.like(call.tensor("grad_out"));
  return call.has("weight") ? grad * call.tensor("weight") : grad;
}

Operand batch_norm_backward(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "input").widened();
  const bool training = call.flag("train");
  const Expr scale = training
                         ? per_channel(call.tensor("save_invstd"), x)
                         : 1 / sqrt(per_channel(call.tensor("running_var"), x) + call.real("eps"));
  const Expr unit =
      (x - per_channel(call.tensor(training ? "save_mean" : "running_mean"), x)) * scale;
  const Expr grad = channel_gradient(x, call);
  const Ints axes = axes_except(1, x.rank());
  return gradients(call, training ? through_statistics(grad, unit, scale, axes) : grad * scale,
                   unit, axes);
}

Operand group_norm_backward(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "input").widened();
  const Dim groups = call.size("group");
  const Expr scale = x.like(call.tensor("rstd")).trailing(1);
  const Expr unit = (in_groups(x, groups) - x.like(call.tensor("mean")).trailing(1)) * scale;
  const Expr by_input =
      through_statistics(in_groups(channel_gradient(x, call), groups), unit, scale, {2});
  return gradients(call, by_input.reshape(x.shape()), unit.reshape(x.shape()),
                   axes_except(1, x.rank()));
}

Operand layer_norm_backward(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "input").widened();
  const Ints axes = normalized_axes(call);
  const Expr scale = x.like(call.tensor("rstd"));
  const Expr unit = (x - call.tensor("mean")) * scale;
  return gradients(call, through_statistics(layer_gradient(x, call), unit, scale, axes), unit,
                   all_axes(axes.front()));
}

}  // namespace

void register_normalization_backward(Registry& registry) {
  registry.add("aten::native_batch_norm_backward", batch_norm_backward);
  registry.add("aten::native_group_norm_backward", group_norm_backward);
  registry.add("aten::native_layer_norm_backward", layer_norm_backward);
}

}  // namespace symport::nn
