#pragma once

#include "ir/expr.h"

namespace symport::math {

// The running results of an associative operation, in a logarithmic number of steps.
Expr scan(Expr x, int64_t axis, Expr (*combine)(Expr earlier, Expr later));
// For each place, the last one up to it where `marked` is true, or 0.
Expr last_marked(Expr marked, int64_t axis);

}  // namespace symport::math
