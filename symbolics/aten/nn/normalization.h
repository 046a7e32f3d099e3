#pragma once

#include "symbolics/arguments.h"

namespace symport::nn {

// A vector with one entry for each channel, shaped to broadcast against x and in x's type.
Expr per_channel(Value vector, const Expr& x);
// The last axes of the argument `input`, as many as `normalized_shape` has.
Ints normalized_axes(const Call& call);
// [batch, groups, the rest].
Expr in_groups(const Expr& x, const Dim& groups);
// Over the last axes. The weight and the bias may be absent.
Expr normalize_layer(const Expr& x, const Ints& axes, Value weight, Value bias, double eps);

}  // namespace symport::nn
