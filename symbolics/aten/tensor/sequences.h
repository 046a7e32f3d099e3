#pragma once

#include "ir/builder.h"
#include "symbolics/operand.h"

namespace symport {

// A list of tensors of one element type, of known length or not, as an ONNX sequence.
Value to_sequence(Builder& g, const Operand& list, DType element_type_if_empty);

}  // namespace symport
