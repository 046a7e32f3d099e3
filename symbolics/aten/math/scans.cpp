// Running sums, products and extremes along an axis.
#include "symbolics/aten/math/scans.h"

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/iteration.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

Operand cumsum(Builder& g, const Call& call) {
  const Expr x = summand(g, call);
  return x.rank() == 0 ? x : x.running_sum(call.axis("dim", x));
}

Operand cumprod(Builder& g, const Call& call) {
  const Expr x = summand(g, call);
  if (x.rank() == 0) return x;
  // As in PyTorch. In float32, a run of factors could overflow although no prefix does.
  const Expr wide = is_floating(x.dtype()) ? x.to(DType::Float64) : x.widened();
  return scan(wide, call.axis("dim", x), [](Expr a, Expr b) { return a * b; }).to(x.dtype());
}

Expr log_cumsum_exp(Expr x, const Call& call) {
  return x.rank() == 0 ? x : scan(x, call.axis("dim", x), log_add_exp);
}

Symbolic running_extreme(BinaryFormula pick) {
  return [pick](Builder& g, const Call& call) -> Operand {
    const Expr self = argument(g, call, "self");
    if (self.rank() == 0) return Values{self, g.integer(0)};
    const int64_t axis = call.axis("dim", self);
    const Expr x = self.widened();
    const Expr values = scan(x, axis, pick);
    return Values{values.to(self.dtype()), last_marked(x == values || is_nan(x), axis)};
  };
}

}  // namespace

Expr scan(Expr x, int64_t axis, Expr (*combine)(Expr earlier, Expr later)) {
  const Expr places = counting(x.builder(), x.dim(axis));
  const Expr aligned = x.positions(axis);
  const auto advance = [&](Expr step, const State& state) -> State {
    // The negative places wrap around, and what they fetch is not used.
    const Expr earlier = state[0].gather(axis, places - step);
    return {where(aligned < step, state[0], combine(earlier, state[0]))};
  };
  return repeat_doubling(x.dim(axis), {x}, advance).front();
}

Expr last_marked(Expr marked, int64_t axis) {
  const Expr places = where(marked, marked.positions(axis), 0);
  return scan(places, axis, [](Expr a, Expr b) { return maximum(a, b); });
}

void register_scans(Registry& registry) {
  add_all(registry, {"cumsum"}, cumsum);
  add_all(registry, {"cumprod"}, cumprod);
  add_all(registry, {"logcumsumexp"}, in_floats(log_cumsum_exp));
  add_all(registry, {"cummax"}, running_extreme([](Expr a, Expr b) { return maximum(a, b); }));
  add_all(registry, {"cummin"}, running_extreme([](Expr a, Expr b) { return minimum(a, b); }));
}

}  // namespace symport::math
