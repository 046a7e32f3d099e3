#pragma once

#include <functional>

#include "ir/expr.h"

namespace symport::math {

// A smooth function of x on [low, high], as the polynomial that agrees with it at the Chebyshev
// points. The function is called while the graph is built, and never at either end.
Expr fitted(Expr x, double low, double high, int degree,
            const std::function<double(double)>& function);

}  // namespace symport::math
