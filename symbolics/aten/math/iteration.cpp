#include "symbolics/aten/math/iteration.h"

#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

using Advance = std::function<State(const Expr& step, const State&)>;

// Either the count or `goes_on` may be absent.
State loop(Value count, const State& initial, const Advance& advance,
           const std::function<Expr(const State&)>& goes_on) {
  Builder& g = initial.at(0).builder();
  const auto as_state = [&](const Values& values) {
    State state;
    for (const Value value : values) state.emplace_back(g, value);
    return state;
  };
  const auto condition = [&](const State& state) { return goes_on ? goes_on(state) : Value(); };
  const auto body = [&](Value index, const Values& carried) -> Builder::Iteration {
    const State next = advance({g, index}, as_state(carried));
    Values results;
    for (size_t i = 0; i < next.size(); ++i)
      results.push_back(next[i].with_shape(initial[i].shape()));
    return {results, condition(next)};
  };
  return as_state(g.loop(count, condition(initial), Values(initial.begin(), initial.end()), body));
}

}  // namespace

Expr repeat(const Dim& count, Expr initial,
            const std::function<Expr(const Expr&, const Expr&)>& advance) {
  const auto step = [&](const Expr& index, const State& x) { return State{advance(index, x[0])}; };
  return repeat(count, State{initial}, step).front();
}

State repeat(const Dim& count, const State& initial, const Advance& advance) {
  // The body would index an empty axis.
  if (count == 0) return initial;
  return loop(initial.at(0).builder().dim(count), initial, advance, {});
}

State repeat_while(State state, const std::function<Expr(const State&)>& pending,
                   const std::function<State(const State&)>& advance) {
  Shape shape;
  for (const Expr& part : state) shape = broadcast(shape, part.shape());
  for (Expr& part : state) part = part.expand(shape);
  const auto goes_on = [&](const State& current) {
    const Expr flags = pending(current);
    return any(flags, Reduction::of_all(flags));
  };
  return loop(
      {}, state, [&](const Expr&, const State& current) { return advance(current); }, goes_on);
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
  const auto advance_all = [&](const Expr&, const State& current) {
    State next = advance(current.back(), {current.begin(), current.end() - 1});
    next.push_back(current.back() * 2);
    return next;
  };
  state.emplace_back(g, g.integer(1));
  state = loop({}, state, advance_all, goes_on);
  state.pop_back();
  return state;
}

}  // namespace symport::math
