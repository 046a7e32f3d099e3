#pragma once

#include "ir/expr.h"

namespace symport::math {

// The logarithm of the gamma function, of positive numbers in float64.
Expr positive_lgamma(Expr x);

}  // namespace symport::math
