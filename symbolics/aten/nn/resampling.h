// PyTorch's interpolation along one axis, with its floating-point arithmetic.
#pragma once

#include "symbolics/aten/nn/spatial.h"

namespace symport::nn {

enum class Filter : uint8_t { Nearest, NearestExact, Linear, Cubic, Lanczos };

struct Resampling {
  Filter filter = Filter::Nearest;
  bool antialias = false;
  bool align_corners = false;
  bool is_backward = false;

  bool is_nearest() const { return filter == Filter::Nearest || filter == Filter::NearestExact; }
};

struct ResizedAxis {
  Dim input, output;
  // The user's scale factor, which then places the samples instead of the ratio of the sizes.
  std::optional<double> factor;
  // In two dimensions, the output's height plus its width, by which PyTorch chooses a kernel.
  std::optional<Dim> plane_outputs = {};
  // In the place of `factor`, a float64 scalar that is computed at run time.
  Value computed_factor = {};
};

// The weights have the given floating type.
Taps resampling_taps(Builder& g, const Resampling& how, const ResizedAxis& axis, DType dtype);

}  // namespace symport::nn
