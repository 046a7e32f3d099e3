// A quantized tensor is lowered as its real values: the output of a DequantizeLinear. Every float
// symbolic therefore takes one as it is, and runtimes fuse the pairs that surround an operator.
#pragma once

#include "symbolics/call.h"

namespace symport::quantized {

// On an ATen-level node whose results were quantized in the trace: the scale, the zero point and
// the DType of the steps.
inline constexpr const char* kQuantized = "quantized";

// The reals (step - zero_point) * scale, for the whole tensor or for each index along one axis.
struct Grid {
  Value scale;       // float32
  Value zero_point;  // in the type of the steps
  int64_t axis = 0;

  // The arguments are numbers or tensors. The zero point may be None.
  static Grid of(Builder& g, const Operand& scale, const Operand& zero_point, DType steps,
                 int64_t axis = 0);
  // The grid that these reals were dequantized from, if they were.
  static std::optional<Grid> under(Value reals);
  // What PyTorch chooses for `levels` + 1 steps from `first` that are to span the range and zero.
  static Grid spanning(Builder& g, Value least, Value greatest, int64_t first, int64_t levels,
                       DType steps, bool is_symmetric = false);

  Value quantize(Builder& g, Value reals) const;
  // To fewer steps than their type has.
  Value quantize(Builder& g, Value reals, int64_t first, int64_t last) const;
  Value dequantize(Builder& g, Value steps) const;
  Value round(Builder& g, Value reals) const { return dequantize(g, quantize(g, reals)); }
};

// The integers that the reals were dequantized from.
Value steps_of(Value reals);

// The type of the integers in a tensor of this quantized ScalarType.
DType steps_type(int64_t scalar_type);

// The reals, rounded to a grid that is chosen at run time to span them.
Value round_dynamically(Builder& g, Value reals, bool reduce_range, DType steps = DType::UInt8);

// Rounds the call's results to the grid that kQuantized gives.
Operand requantize(Builder& g, const Call& call, const Operand& results);

}  // namespace symport::quantized
