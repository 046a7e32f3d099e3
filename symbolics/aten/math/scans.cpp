// Running sums, products and extremes along an axis.
#include "symbolics/aten/math/scans.h"

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

Operand cumsum(Builder& g, const Call& call) {
  const Expr x = summand(g, call);
  return x.rank() == 0 ? x : running_sum(x, call.axis("dim", x));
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
    const Expr self(g, call.tensor("self"));
    if (self.rank() == 0) return Values{self, g.integer(0)};
    const int64_t axis = call.axis("dim", self);
    const Expr x = self.widened();
    const Expr values = scan(x, axis, pick);
    return Values{values.to(self.dtype()), last_marked(x == values || is_nan(x), axis)};
  };
}

}  // namespace

State repeat_doubling(const Dim& limit, State state,
                      const std::function<State(Expr step, const State& state)>& advance) {
  Builder& g = state.at(0).builder();
  if (const std::optional<int64_t> known = limit.constant()) {
    for (int64_t step = 1; step < *known; step *= 2) state = advance({g, g.integer(step)}, state);
    return state;
  }
  const auto as_state = [&](const Values& carried) {
    State current;
    for (size_t i = 0; i < state.size(); ++i) current.emplace_back(g, carried[i]);
    return current;
  };
  const Expr end(g, g.dim(limit));
  const auto body = [&](Value /*index*/, const Values& carried) -> Builder::Iteration {
    const Expr step(g, carried.back());
    const State next = advance(step, as_state(carried));
    Values results;
    for (size_t i = 0; i < next.size(); ++i) {
      results.push_back(g.with_shape(next[i], state[i].shape()));
    }
    results.push_back(step * 2);
    return {results, step * 2 < end};
  };
  Values initial(state.begin(), state.end());
  initial.push_back(g.integer(1));
  return as_state(g.loop({}, end > 1, initial, body));
}

Expr running_sum(Expr x, int64_t axis) {
  Builder& g = x.builder();
  const Value along = g.integer(normalize_axis(axis, x.rank()));
  return x.with(g.op("CumSum", {x.widened(), along})).to(x.dtype());
}

Expr scan(Expr x, int64_t axis, Expr (*combine)(Expr earlier, Expr later)) {
  const Expr places = x.with(iota(x.builder(), x.dim(axis)));
  const Expr aligned = x.positions(axis);
  const auto advance = [&](Expr step, const State& state) -> State {
    // The negative places wrap around, and what they fetch is not used.
    const Expr earlier = state[0].take(axis, places - step);
    return {where(aligned < step, state[0], combine(earlier, state[0]))};
  };
  return repeat_doubling(x.dim(axis), {x}, advance).front();
}

Expr last_marked(Expr marked, int64_t axis) {
  const Expr places = where(marked, marked.positions(axis), 0);
  return scan(places, axis, [](Expr a, Expr b) { return apply("Max", a, b); });
}

void register_scans(Registry& registry) {
  add_all(registry, {"cumsum"}, cumsum);
  add_all(registry, {"cumprod"}, cumprod);
  add_all(registry, {"logcumsumexp"}, in_floats(log_cumsum_exp));
  add_all(registry, {"cummax"}, running_extreme([](Expr a, Expr b) { return maximum(a, b); }));
  add_all(registry, {"cummin"}, running_extreme([](Expr a, Expr b) { return minimum(a, b); }));
}

}  // namespace symport::math
