// What the operators on [batch, channels, space...] tensors share.
#pragma once

#include "symbolics/arguments.h"
#include "symbolics/registry.h"

namespace symport::nn {

// A symbolic for operators that differ only in their number of spatial axes.
using SpatialSymbolic = Operand (*)(Builder& g, const Call& call, int64_t spatial);

// Adds one operator for each count. The pattern is such as "aten::max_pool{}d".
void add_spatial(Registry& registry, std::string_view pattern, const Ints& counts,
                 SpatialSymbolic symbolic);

// A list argument with one entry for each spatial axis. One entry stands for all, and an argument
// that is empty or missing for `fallback`.
Ints per_axis(const Call& call, std::string_view name, int64_t spatial, const Ints& fallback);

// PyTorch takes a sample without a batch axis, and ONNX does not.
Expr with_batch(const Expr& x, int64_t spatial);
Expr batched_like(const Expr& result, Value original);

// A sliding window. Each list has one entry for each spatial axis.
struct Window {
  Ints kernel, stride, dilation, pad_before, pad_after;

  int64_t extent(size_t axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  // How many places the window takes along an axis of this size.
  Dim places(size_t axis, const Dim& size) const;
  // [places, kernel]: what each tap of each place reads. Padding lies outside [0, size).
  Expr positions(Builder& g, size_t axis, const Dim& size) const;
  Ints pads() const;  // in ONNX's order
};

// From the arguments kernel_size, stride, padding and dilation.
Window read_window(const Call& call, int64_t spatial);

// A linear map along one axis: output i is the sum of weights[i, j] * input[positions[i, j]].
struct Taps {
  Value positions;     // with one axis, each output is a copy of one input
  Value weights = {};  // absent: all are 1
};

Expr apply_taps(const Expr& x, int64_t axis, const Taps& taps);
// The transposed map, which takes a gradient back to an axis of this size.
Expr spread_taps(const Expr& x, int64_t axis, const Taps& taps, const Dim& size);

}  // namespace symport::nn
