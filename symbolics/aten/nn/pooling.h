#pragma once

#include "symbolics/aten/nn/spatial.h"

namespace symport::nn {

struct Maxima {
  Value values;
  Value indices;  // into the flattened spatial axes
};

// The first maximum of each window. windows[i] is [places, taps]: positions along spatial axis i.
// The indices count within `sizes`, which x may extend beyond.
Maxima maxima_in_windows(const Expr& x, const Values& windows, const Shape& sizes);

}  // namespace symport::nn
