// Loops over a few tensors whose shapes stay as they are.
#pragma once

#include <functional>

#include "ir/expr.h"

namespace symport::math {

using State = Exprs;

// Runs a Loop `count` times over one value, or over several.
Expr repeat(const Dim& count, Expr initial,
            const std::function<Expr(const Expr& step, const Expr& x)>& advance);
State repeat(const Dim& count, const State& initial,
             const std::function<State(const Expr& step, const State&)>& advance);

// The tensors are broadcast to one shape. Then `advance` is applied for as long as `pending` is
// true for any element, so it must leave the elements that are done as they are.
State repeat_while(State state, const std::function<Expr(const State&)>& pending,
                   const std::function<State(const State&)>& advance);

// for (step = 1; step < limit; step *= 2) state = advance(step, state). Unrolled if the limit is a
// constant.
State repeat_doubling(const Dim& limit, State state,
                      const std::function<State(Expr step, const State&)>& advance);

}  // namespace symport::math
