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
  const Expr is_ignored = target.equals(call.size("ignore_index"));
  const Expr classes = is_ignored.where(0, target);
  const Expr weights =
      call.has("weight") ? scores.like(call.tensor("weight")).gather(0, classes) : scores.like(1);
  return {classes, is_ignored, is_ignored.where(0, weights)};
}

Expr score_of_target(const Expr& scores, const Expr& classes) {
  return scores.take_along(1, classes.unsqueeze({1})).squeeze({1});
}

Expr negative_likelihoods(const Expr& scores, const Targets& targets) {
  return -score_of_target(scores, targets.classes) * targets.weights;
}

Expr reduced_by_weight(const Expr& losses, const Targets& targets, const Call& call) {
  const Expr counted = targets.is_ignored.where(0, losses);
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
      counting(g, scores.dim(1)).trailing(scores.rank() - 2).equals(targets.classes.unsqueeze({1}));
  const Expr spread = is_target.where(targets.is_ignored.where(0, grad).unsqueeze({1}), 0);
  return spread.reshape(self.shape()).to(self.dtype());
}

Operand cross_entropy(Builder& g, const Call& call) {
  const Expr logits = scores_of(g, call);
  const Expr scores = logits.with(g.op("LogSoftmax", {logits}, {{"axis", 1}}));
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
  Expr margins = (scores - scores.take_along(1, classes) + call.real("margin")).at_least(0);
  if (call.real("p") == 2) margins = margins.squared();
  if (call.has("weight")) margins = margins * argument(g, call, "weight").gather(0, classes);
  const Expr losses =
      counting(g, scores.dim(1)).equals(classes).where(0, margins).sum({1}) / scores.dim(1);
  return reduced(losses.reshape(target.shape()), call).to(call.tensor("self").dtype());
}

// Each row of the target lists classes, up to its first negative entry.
Operand multilabel_margin_loss_forward(Builder& g, const Call& call) {
  const Expr scores = scores_of(g, call);
  const Expr target = argument(g, call, "target");
  const Expr rows = target.reshape(scores.shape());
  const Expr is_listed = rows.with(g.op("CumSum", {rows.like(rows < 0), g.integer(1)})).equals(0);
  const Expr classes = is_listed.where(rows, 0);
  const Expr hits = is_listed.trailing(1) & classes.trailing(1).equals(counting(g, scores.dim(1)));
  const Expr is_target = scores.like(hits).sum({1}) > 0;
  const Expr margins =
      (1 - scores.take_along(1, classes).trailing(1) + scores.unsqueeze({1})).at_least(0);
  const Expr counted = (is_listed.trailing(1) & ~is_target.unsqueeze({1})).where(margins, 0);
  const Expr result = as_result(reduced(counted.sum({1, 2}) / scores.dim(1), call), call);
  return Values{result, result.like(is_target).reshape(target.shape())};
}

Operand multilabel_margin_loss(Builder& g, const Call& call) {
  return multilabel_margin_loss_forward(g, call).items().front();
}

// Connectionist temporal classification.

Expr lengths_of(Builder& g, const Call& call, std::string_view name) {
  if (!call[name].is(Operand::Kind::Tensor)) return {g, g.dims(call.sizes(name))};
  const Expr lengths(g, call.tensor(name, DType::Int64));
  return lengths.reshape({product(lengths.shape())});
}

// [batch, 2 * longest + 1]: each target's labels, with a blank before, between and after them.
Expr labels_with_blanks(const Expr& targets, const Expr& lengths, int64_t blank) {
  Builder& g = targets.builder();
  const Expr state = counting(g, read_count(g, lengths.amax({0}, true)) * 2 + 1);
  const Expr starts = targets.rank() == 2
                          ? counting(g, targets.dim(0)) * targets.dim(1)
                          : lengths.with(g.op("CumSum", {lengths, g.integer(0)})) - lengths;
  const Expr is_label = state.apply("Mod", 2).equals(1) & (state < lengths.trailing(1) * 2);
  const Value pool = concat(g, {g.integers({blank}), targets.merged(0, -1)}, 0);
  return targets.with(pool).gather(0, is_label.where(starts.trailing(1) + (state / 2 + 1), 0));
}

// Over the last axis, where all may be minus infinity.
Expr log_sum_exp(const Expr& x) {
  const Expr top = x.amax({-1}, true);
  const Expr shift = top.equals(-kInfinity).where(0, top);
  return (x - shift).exp().sum({-1}).log() + shift.squeeze({-1});
}

Operand ctc_loss(Builder& g, const Call& call) {
  const Expr given = argument(g, call, "log_probs");
  const Expr scores = given.rank() == 2 ? given.widened().unsqueeze({1}) : given.widened();
  const Shape column{scores.dim(1), 1};
  const Expr steps = lengths_of(g, call, "input_lengths").reshape(column);
  const Expr lengths = lengths_of(g, call, "target_lengths").reshape({scores.dim(1)});
  const Expr labels = labels_with_blanks(given.with(call.tensor("targets", DType::Int64)), lengths,
                                         call.integer("blank"));

  // A state follows itself or the one before, and may skip a blank between unequal labels.
  const Expr state = counting(g, labels.dim(1));
  const Expr back = counting(g, 3);
  const Expr sources = (state.trailing(1) - back).at_least(0);
  const Expr repeats = labels.gather(1, sources).equals(labels.trailing(1));
  const Expr is_barred = (state.trailing(1) < back) | (repeats & back.equals(2));
  const Expr start = state.equals(0).where(scores.like(0), -kInfinity).expand(labels.shape());
  const Values paths =
      g.loop(g.dim(scores.dim(0)), {}, {start}, [&](Value time, const Values& carried) {
        const Expr before = scores.with(carried[0]);
        const Expr arriving = log_sum_exp(is_barred.where(-kInfinity, before.gather(1, sources)));
        return Builder::Iteration{
            {(steps > time)
                 .where(arriving + scores.gather(0, time).take_along(1, labels), before)}};
      });

  const Expr ends = lengths.trailing(1) * 2 - counting(g, 2);
  Expr losses = -log_sum_exp(
      (ends < 0).where(-kInfinity, scores.with(paths[0]).take_along(1, ends.at_least(0))));
  if (call.flag("zero_infinity")) losses = losses.equals(kInfinity).where(0, losses);
  if (reduction_of(call) == LossReduction::Mean) losses = losses / lengths.at_least(1);
  return reduced(given.rank() == 2 ? losses.reshape({}) : losses, call).to(given.dtype());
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
  registry.add("aten::ctc_loss", ctc_loss);
}

}  // namespace symport::nn
