#pragma once

#include "ir/expr.h"

namespace symport::nn {

// x times the transposed weight, plus the bias if there is one.
inline Expr linear(const Expr& x, Value weight, Value bias) {
  const Expr result = matmul(x, x.with(weight).transposed());
  return bias ? result + bias : result;
}

}  // namespace symport::nn
