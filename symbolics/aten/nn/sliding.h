// The window of a pool, in sizes that may be known only at run time.
#pragma once

#include "symbolics/arguments.h"

namespace symport::nn {

// Along one axis.
struct Sliding {
  Dim size, kernel, stride, dilation, padding;
  bool ceil_mode;

  bool is_fixed() const;
  Dim places() const;
  // [places, kernel]: what each tap of each place reads. Padding lies outside [0, size).
  Expr positions(Builder& g) const;
};

using Slidings = std::vector<Sliding>;

// For each spatial axis of the argument `self`.
Slidings read_sliding(const Call& call, int64_t spatial);

}  // namespace symport::nn
