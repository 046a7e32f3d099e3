// Losses that compare tensors element by element, or row by row.
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/reduction.h"
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/loss.h"

namespace symport::nn {
namespace {

using math::softplus;
using Formula = Expr (*)(const Expr& x, const Expr& y, const Call& call);

Expr weighted(const Expr& x, const Call& call) {
  return call.has("weight") ? x * call.tensor("weight") : x;
}

// The formula gets the first two arguments, in the floating type that the first `count` promote to.
Symbolic loss(Formula formula, int count = 2) {
  return [=](Builder& g, const Call& call) -> Operand {
    const auto first = call.arguments().begin();
    const DType dtype =
        floating_type(call, result_type(Operands(first, first + count), call.default_float()));
    const Expr x = as_expr(g, call.at(0), dtype).widened();
    return reduced(formula(x, x.like(to_tensor(g, call.at(1), dtype)), call), call).to(dtype);
  };
}

// The formula is the derivative of one element's loss by `self`.
Symbolic loss_backward(Formula derivative) {
  return [=](Builder& g, const Call& call) -> Operand {
    const Expr self = argument(g, call, "self");
    const Expr x = self.widened();
    const Expr slope = derivative(x, x.like(call.tensor("target")), call);
    Expr grad = x.like(call.tensor("grad_output"));
    if (reduction_of(call) == LossReduction::Mean) grad = grad / product(slope.shape());
    return (slope * grad).to(self.dtype());
  };
}

Expr squared_error(const Expr& x, const Expr& y, const Call& /*call*/) { return (x - y).squared(); }
Expr squared_error_slope(const Expr& x, const Expr& y, const Call& /*call*/) { return (x - y) * 2; }
Expr absolute_error(const Expr& x, const Expr& y, const Call& /*call*/) { return abs(x - y); }

Expr smooth_l1(const Expr& x, const Expr& y, const Call& call) {
  const double beta = call.real("beta");
  const Expr gap = abs(x - y);
  return beta == 0 ? gap : where(gap < beta, gap.squared() * (0.5 / beta), gap - 0.5 * beta);
}

Expr smooth_l1_slope(const Expr& x, const Expr& y, const Call& call) {
  const double beta = call.real("beta");
  return beta == 0 ? (x - y).apply("Sign") : minimum(maximum((x - y) / beta, -1), 1);
}

Expr huber(const Expr& x, const Expr& y, const Call& call) {
  const double delta = call.real("delta");
  const Expr gap = abs(x - y);
  return where(gap < delta, gap.squared() * 0.5, (gap - 0.5 * delta) * delta);
}

Expr huber_slope(const Expr& x, const Expr& y, const Call& call) {
  return minimum(maximum(x - y, -call.real("delta")), call.real("delta"));
}

// PyTorch takes the exponential in the tensor's own type, where it may overflow.
Expr soft_margin(const Expr& x, const Expr& y, const Call& call) {
  const double limit = std::log(limits_of(call.tensor("self").dtype()).greatest);
  return where(-y * x > limit, kInfinity, softplus(-y * x));
}

Expr soft_margin_slope(const Expr& x, const Expr& y, const Call& /*call*/) {
  return -y / (exp(y * x) + 1);
}

Expr binary_entropy(const Expr& x, const Expr& y, const Call& call) {
  constexpr double kLeastLog = -100;

  return weighted((y - 1) * maximum(log1p(-x), kLeastLog) - y * maximum(log(x), kLeastLog), call);
}

Expr binary_entropy_slope(const Expr& x, const Expr& y, const Call& call) {
  return weighted((x - y) / maximum((1 - x) * x, 1e-12), call);
}

Expr binary_entropy_of_logits(const Expr& x, const Expr& y, const Call& call) {
  Expr surprise = softplus(-x);
  if (call.has("pos_weight"))
    surprise = surprise * ((x.like(call.tensor("pos_weight")) - 1) * y + 1);
  return weighted((1 - y) * x + surprise, call);
}

Expr divergence(const Expr& x, const Expr& y, const Call& call) {
  if (call.flag("log_target")) return exp(y) * (y - x);
  return where(y == 0, 0, y * log(y)) - y * x;
}

Expr poisson(const Expr& x, const Expr& y, const Call& call) {
  const Expr loss = call.flag("log_input") ? exp(x) - y * x : x - y * log(x + call.real("eps"));
  if (!call.flag("full")) return loss;
  const Expr stirling = y * log(y) - y + log(y * (2 * std::numbers::pi)) * 0.5;
  return loss + where(y <= 1, 0, stirling);
}

Expr hinge_embedding(const Expr& x, const Expr& y, const Call& call) {
  return where(y == 1, 0, maximum(call.real("margin") - x, 0)) + where(y == -1, 0, x);
}

Expr margin_ranking(const Expr& x, const Expr& y, const Call& call) {
  return maximum(call.real("margin") - (x - y) * call.tensor("target"), 0);
}

Expr cosine_embedding(const Expr& x, const Expr& y, const Call& call) {
  const auto square = [](const Expr& v) { return v.squared().sum({-1}) + 1e-12; };
  const Expr cosine = (x * y).sum({-1}) / sqrt(square(x) * square(y));
  const Expr target = x.like(call.tensor("target"));
  const Expr apart = where(target == -1, maximum(cosine - call.real("margin"), 0), 0);
  return where(target == 1, 1 - cosine, apart);
}

Expr triplet_margin(const Expr& anchor, const Expr& positive, const Call& call) {
  const auto distance = [&](const Expr& a, const Expr& b) {
    const Expr gap = a - b + call.real("eps");
    const Ints last = gap.rank() == 0 ? Ints{} : Ints{gap.rank() - 1};
    return math::vector_norm(gap, call.real("p"), {last});
  };
  const Expr negative = anchor.like(call.tensor("negative"));
  Expr away = distance(anchor, negative);
  if (call.flag("swap")) away = minimum(away, distance(positive, negative));
  return maximum(distance(anchor, positive) + call.real("margin") - away, 0);
}

}  // namespace

LossReduction reduction_of(const Call& call) {
  return static_cast<LossReduction>(call.integer("reduction"));
}

Expr total(const Expr& x) { return x.sum(all_axes(x.rank())); }

// A sum over a count, so that the mean of nothing is NaN.
Expr reduced(const Expr& losses, const Call& call) {
  if (reduction_of(call) == LossReduction::None) return losses;
  return reduction_of(call) == LossReduction::Sum ? total(losses)
                                                  : total(losses) / product(losses.shape());
}

void register_losses(Registry& registry) {
  registry.add("aten::mse_loss", loss(squared_error));
  registry.add("aten::l1_loss", loss(absolute_error));
  registry.add("aten::smooth_l1_loss", loss(smooth_l1));
  registry.add("aten::huber_loss", loss(huber));
  registry.add("aten::soft_margin_loss", loss(soft_margin, 1));
  registry.add("aten::binary_cross_entropy", loss(binary_entropy));
  registry.add("aten::binary_cross_entropy_with_logits", loss(binary_entropy_of_logits));
  registry.add("aten::kl_div", loss(divergence));
  registry.add("aten::poisson_nll_loss", loss(poisson));
  registry.add("aten::hinge_embedding_loss", loss(hinge_embedding, 1));
  registry.add("aten::margin_ranking_loss", loss(margin_ranking, 3));
  registry.add("aten::cosine_embedding_loss", loss(cosine_embedding));
  registry.add("aten::triplet_margin_loss", loss(triplet_margin, 3));

  registry.add("aten::mse_loss_backward", loss_backward(squared_error_slope));
  registry.add("aten::smooth_l1_loss_backward", loss_backward(smooth_l1_slope));
  registry.add("aten::huber_loss_backward", loss_backward(huber_slope));
  registry.add("aten::soft_margin_loss_backward", loss_backward(soft_margin_slope));
  registry.add("aten::binary_cross_entropy_backward", loss_backward(binary_entropy_slope));
}

}  // namespace symport::nn
