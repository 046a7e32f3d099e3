#include "symbolics/aten/math/iteration.h"

#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

State loop(const State& initial, const std::function<Expr(const State&)>& goes_on,
           const std::function<State(const State&)>& advance) {
  Builder& g = initial.at(0).builder();
  const auto as_state = [&](const Values& values) {
    State state;
    for (const Value value : values) state.emplace_back(g, value);
    return state;
  };
  const auto body = [&](Value /*index*/, const Values& carried) -> Builder::Iteration {
    const State next = advance(as_state(carried));
    Values results;
    for (size_t i = 0; i < next.size(); ++i) {
      results.push_back(g.with_shape(next[i], initial[i].shape()));
    }
    return {results, goes_on(next)};
  };
  return as_state(g.loop({}, goes_on(initial), Values(initial.begin(), initial.end()), body));
}

}  // namespace

State repeat_while(State state, const std::function<Expr(const State&)>& pending,
                   const std::function<State(const State&)>& advance) {
  Shape shape;
  for (const Expr& part : state) shape = broadcast(shape, part.shape());
  for (Expr& part : state) part = part.expand(shape);
  const auto goes_on = [&](const State& current) {
    const Expr flags = pending(current);
    return any(flags, Reduction::of_all(flags));
  };
  return loop(state, goes_on, advance);
}

State repeat_doubling(const Dim& limit, State state,
                      const std::function<State(Expr step, const State&)>& advance) {
  Builder& g = state.at(0).builder();
  if (const std::optional<int64_t> known = limit.constant()) {
    for (int64_t step = 1; step < *known; step *= 2) state = advance({g, g.integer(step)}, state);
    return state;
  }
  const Expr end(g, g.dim(limit));
  const auto goes_on = [&](const State& current) { return current.back() < end; };
  const auto advance_all = [&](const State& current) {
    State next = advance(current.back(), {current.begin(), current.end() - 1});
    next.push_back(current.back() * 2);
    return next;
  };
  state.emplace_back(g, g.integer(1));
  state = loop(state, goes_on, advance_all);
  state.pop_back();
  return state;
}

}  // namespace symport::math
