// PyTorch's type promotion, which ONNX does not have.
#pragma once

#include "ir/builder.h"
#include "symbolics/operand.h"

namespace symport {

// torch.promote_types, for real types.
DType promote_types(DType a, DType b);

// torch.result_type: within a category (bool, integer, floating), tensors with axes outrank those
// without, which outrank Python numbers. None is skipped. A complex tensor counts as its parts.
DType result_type(const Operands& operands, DType default_float);

// A tensor or a number as a tensor of this type.
Value to_tensor(Builder& g, const Operand& operand, DType dtype);

}  // namespace symport
