#pragma once

#include "ir/expr.h"

namespace symport::math {

// For each value, how many leading elements of the sequence it goes after, by bisection. A sequence
// of rank 1 serves all values; otherwise each of its rows serves that row of the values.
Expr bisect(Expr sequence, Expr values, Expr (*goes_after)(Expr element, Expr value));

}  // namespace symport::math
