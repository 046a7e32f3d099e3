// Losses whose targets are classes.
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/loss.h"
#include "symbolics/aten/nn/normalization.h"

namespace symport::nn {
namespace {

// The argument `self` as [batch, classes, ...].
Expr scores_of(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self").widened();
  return x.rank() >= 2 ? x : x.reshape({1, product(x.shape())});
}

// Takes away the batch axis that scores_of added, and restores the type.
Expr as_result(const Expr& x, const Call& call) {
  const Value self = call.tensor("self");
  return (self.rank() < 2 ? x.reshape({}) : x).to(self.dtype());
}

Expr class_weighted(const Expr& scores, const Call& call) {
  return call.has("weight") ? scores * per_channel(call.tensor("weight"), scores) : scores;
}

// Each has the shape of the scores without their class axis.
struct Targets {
  Expr classes;  // 0 where ignored
  Expr is_ignored;
  Expr weights;  // 0 where ignored
};

Targets targets_of(const Expr& scores, const Call& call) {
  Expr target = scores.with(call.tensor("target", DType::Int64));
  if (target.rank() == 0) target = target.unsqueeze({0});
  const Expr is_ignored = target == call.size("ignore_index");
  const Expr classes = where(is_ignored, 0, target);
  const Expr weights =
      call.has("weight") ? scores.like(call.tensor("weight")).gather(0, classes) : scores.like(1);
  return {classes, is_ignored, where(is_ignored, 0, weights)};
}

Expr score_of_target(const Expr& scores, const Expr& classes) {
  return scores.take_along(1, classes.unsqueeze({1})).squeeze({1});
}

Expr negative_likelihoods(const Expr& scores, const Targets& targets) {
  return -score_of_target(scores, targets.classes) * targets.weights;
}

Expr reduced_by_weight(const Expr& losses, const Targets& targets, const Call& call) {
  const Expr counted = where(targets.is_ignored, 0, losses);
  const bool is_mean = reduction_of(call) == LossReduction::Mean;
  return as_result(is_mean ? total(counted) / total(targets.weights) : reduced(counted, call),
                   call);
}

Operand nll_loss(Builder& g, const Call& call) {
  const Expr scores = scores_of(g, call);
  const Targets targets = targets_of(scores, call);
  return reduced_by_weight(negative_likelihoods(scores, targets), targets, call);
}

Operand nll_loss_forward(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const bool has_total = reduction_of(call) != LossReduction::None || self.rank() == 1;
  const Expr weights = targets_of(scores_of(g, call), call).weights;
  return Operands{nll_loss(g, call),
                  (has_total ? total(weights) : weights.like(0)).to(self.dtype())};
}

Operand nll_loss_backward(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Expr scores = scores_of(g, call);
  const Targets targets = targets_of(scores, call);
  Expr grad = -targets.weights * call.tensor("grad_output");
  if (reduction_of(call) == LossReduction::Mean) grad = grad / call.tensor("total_weight");
  const Expr is_target =
      counting(g, scores.dim(1)).trailing(scores.rank() - 2) == targets.classes.unsqueeze({1});
  const Expr spread = where(is_target, where(targets.is_ignored, 0, grad).unsqueeze({1}), 0);
  return spread.reshape(self.shape()).to(self.dtype());
}

Operand cross_entropy(Builder& g, const Call& call) {
  const Expr logits = scores_of(g, call);
  const Expr scores = logits.apply("LogSoftmax", {{"axis", 1}});
  const double smoothing = call.real("label_smoothing");
  const Expr share = scores.like(smoothing) / scores.dim(1);
  if (const Value target = call.tensor("target"); is_floating(target.dtype())) {
    const Expr wanted =
        smoothing == 0 ? scores.like(target) : scores.like(target) * (1 - smoothing) + share;
    return as_result(reduced(-(class_weighted(scores, call) * wanted).sum({1}), call), call);
  }
  const Targets targets = targets_of(scores, call);
  Expr losses = negative_likelihoods(scores, targets);
  if (smoothing != 0)
    losses = losses * (1 - smoothing) - class_weighted(scores, call).sum({1}) * share;
  return reduced_by_weight(losses, targets, call);
}

Operand multi_margin_loss(Builder& g, const Call& call) {
  const Expr scores = scores_of(g, call);
  const Expr target = argument(g, call, "target");
  const Expr classes = target.reshape({scores.dim(0), 1});
  Expr margins = maximum(scores - scores.take_along(1, classes) + call.real("margin"), 0);
  if (call.real("p") == 2) margins = margins.squared();
  if (call.has("weight")) margins = margins * argument(g, call, "weight").gather(0, classes);
  const Expr losses =
      where(counting(g, scores.dim(1)) == classes, 0, margins).sum({1}) / scores.dim(1);
  return reduced(losses.reshape(target.shape()), call).to(call.tensor("self").dtype());
}

// Each row of the target lists classes, up to its first negative entry.
Operand multilabel_margin_loss_forward(Builder& g, const Call& call) {
  const Expr scores = scores_of(g, call);
  const Expr target = argument(g, call, "target");
  const Expr rows = target.reshape(scores.shape());
  const Expr is_listed = rows.like(rows < 0).running_sum(1) == 0;
  const Expr classes = where(is_listed, rows, 0);
  const Expr hits = is_listed.trailing(1) && classes.trailing(1) == counting(g, scores.dim(1));
  const Expr is_target = scores.like(hits).sum({1}) > 0;
  const Expr margins =
      maximum(1 - scores.take_along(1, classes).trailing(1) + scores.unsqueeze({1}), 0);
  const Expr counted = where(is_listed.trailing(1) && !is_target.unsqueeze({1}), margins, 0);
  const Expr result = as_result(reduced(counted.sum({1, 2}) / scores.dim(1), call), call);
  return Values{result, result.like(is_target).reshape(target.shape())};
}

Operand multilabel_margin_loss(Builder& g, const Call& call) {
  return multilabel_margin_loss_forward(g, call).items().front();
}

}  // namespace

void register_class_losses(Registry& registry) {
  for (const std::string name : {"aten::nll_loss", "aten::nll_loss2d"}) {
    registry.add(name, nll_loss);
    registry.add(name + "_forward", nll_loss_forward);
    registry.add(name + "_backward", nll_loss_backward);
  }
  registry.add("aten::nll_loss_nd", nll_loss);
  registry.add("aten::cross_entropy_loss", cross_entropy);
  registry.add("aten::multi_margin_loss", multi_margin_loss);
  registry.add("aten::multilabel_margin_loss", multilabel_margin_loss);
  registry.add("aten::multilabel_margin_loss_forward", multilabel_margin_loss_forward);
}

}  // namespace symport::nn
