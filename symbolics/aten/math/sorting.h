#pragma once

#include "symbolics/aten/math/reduction.h"

namespace symport::math {

struct Ranked {
  Expr values;
  Expr indices;
};

// TopK itself, on keys without NaN.
Ranked top_keys(Expr keys, int64_t axis, const Dim& k, Extreme first);
// The first k elements along an axis, in order from the given end. NaN is greater than any number,
// and equal elements keep their order.
Ranked top(Expr x, int64_t axis, const Dim& k, Extreme first);

inline Ranked sorted(Expr x, int64_t axis) { return top(x, axis, x.dim(axis), Extreme::Least); }

}  // namespace symport::math
