// Weights as whole steps of a scale.
#pragma once

#include "kernels/tensors.h"

namespace symport::precision {

struct Steps {
  at::Tensor steps, scales;
};

// int8, from -most to most. The scales have size 1 along `axes`.
Steps steps_along(const at::Tensor& weight, const Ints& axes, int most);

// As MatMulNBits takes them: uint8 [rows, blocks, bytes] above the middle step, with a scale for
// each block of a row. An error counts as much as its column's `importance`, which may be
// undefined.
Steps steps_in_blocks(const at::Tensor& rows, int bits, const at::Tensor& importance);

}  // namespace symport::precision
