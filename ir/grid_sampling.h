// GridSample as gathers and a weighted sum. The input is [batch, channels, space...].
#pragma once

#include "ir/expr.h"

namespace symport {

struct GridSampling {
  // Numbered as in PyTorch's arguments.
  enum class Interpolation : uint8_t { Linear, Nearest, Cubic };
  enum class Border : uint8_t { Zeros, Clamp, Reflect };

  static GridSampling of(const Attributes& attributes);
  Attributes attributes() const;

  Interpolation interpolation;
  Border border;
  bool align_corners;
};

// Every combination of one tap from each axis, as [batch, points, taps].
struct GridTaps {
  static GridTaps of(Expr x, Expr grid, const GridSampling& how);

  // The positions for each channel of x, as [batch, channels, points * taps].
  Expr indices(Value x) const;
  // [batch, channels, points, taps].
  Expr read(Expr x) const;

  Expr positions;  // in the flattened spatial axes
  Expr weights;
  Exprs slopes;  // of the weights, by each coordinate of the grid
};

}  // namespace symport
