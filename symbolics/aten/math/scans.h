#pragma once

#include <functional>
#include <vector>

#include "symbolics/aten/math/expr.h"

namespace symport::math {

using State = std::vector<Expr>;

// for (step = 1; step < limit; step *= 2) state = advance(step, state). Unrolled if the limit is a
// constant. The shapes of the state must stay as they are.
State repeat_doubling(const Dim& limit, State state,
                      const std::function<State(Expr step, const State& state)>& advance);

Expr running_sum(Expr x, int64_t axis);
// The running results of an associative operation, in a logarithmic number of steps.
Expr scan(Expr x, int64_t axis, Expr (*combine)(Expr earlier, Expr later));
// For each place, the last one up to it where `marked` is true, or 0.
Expr last_marked(Expr marked, int64_t axis);

}  // namespace symport::math
