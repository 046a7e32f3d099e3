// Connectionist temporal classification.
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/loss.h"

namespace symport::nn {
namespace {

Expr lengths_of(Builder& g, const Call& call, std::string_view name) {
  if (!call[name].is(Operand::Kind::Tensor)) return {g, g.dims(call.sizes(name))};
  return as_expr(g, call[name], DType::Int64).flatten();
}

// [batch, 2 * longest + 1]: each target's labels, with a blank before, between and after them.
Expr labels_with_blanks(const Expr& targets, const Expr& lengths, int64_t blank) {
  Builder& g = targets.builder();
  const Expr state = counting(g, read_count(lengths.amax({0}, true)) * 2 + 1);
  const Expr starts = targets.rank() == 2 ? counting(g, targets.dim(0)) * targets.dim(1)
                                          : lengths.running_sum(0) - lengths;
  const Expr is_label = modulo(state, 2) == 1 && state < lengths.trailing(1) * 2;
  const Value pool = concat(g, {g.integers({blank}), targets.flatten()}, 0);
  return targets.with(pool).gather(0, where(is_label, starts.trailing(1) + (state / 2 + 1), 0));
}

// Over the last axis, where all may be minus infinity.
Expr log_sum_exp(const Expr& x) {
  const Expr top = x.amax({-1}, true);
  const Expr shift = where(top == -kInfinity, 0, top);
  return log(exp(x - shift).sum({-1})) + shift.squeeze({-1});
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
  const Expr sources = maximum(state.trailing(1) - back, 0);
  const Expr repeats = labels.gather(1, sources) == labels.trailing(1);
  const Expr is_barred = state.trailing(1) < back || (repeats && back == 2);
  const Expr start = where(state == 0, scores.like(0), -kInfinity).expand(labels.shape());
  const Values paths =
      g.loop(g.dim(scores.dim(0)), {}, {start}, [&](Value time, const Values& carried) {
        const Expr before = scores.with(carried[0]);
        const Expr arriving = log_sum_exp(where(is_barred, -kInfinity, before.gather(1, sources)));
        return Builder::Iteration{
            {where(steps > time, arriving + scores.gather(0, time).take_along(1, labels), before)}};
      });

  const Expr ends = lengths.trailing(1) * 2 - counting(g, 2);
  Expr losses = -log_sum_exp(
      where(ends < 0, -kInfinity, scores.with(paths[0]).take_along(1, maximum(ends, 0))));
  if (call.flag("zero_infinity")) losses = where(losses == kInfinity, 0, losses);
  if (reduction_of(call) == LossReduction::Mean) losses = losses / maximum(lengths, 1);
  return reduced(given.rank() == 2 ? losses.reshape({}) : losses, call).to(given.dtype());
}

}  // namespace

void register_ctc_loss(Registry& registry) { registry.add("aten::ctc_loss", ctc_loss); }

}  // namespace symport::nn
