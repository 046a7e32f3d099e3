#pragma once

#include "ir/expr.h"

namespace symport::nn {

// Zeroes each element with probability p, drawn at run time, and scales the others.
Expr drop(const Expr& x, double p);

}  // namespace symport::nn
