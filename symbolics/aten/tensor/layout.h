// PyTorch's view of shapes, indices and masks, which the symbolics of this folder share.
#pragma once

#include "ir/layout.h"
#include "symbolics/call.h"

namespace symport::tensor_ops {

using Kind = Operand::Kind;

// What PyTorch sees: a number has no axes, and a complex tensor has no axis of pairs.
Shape shape_of(const Operand& operand);
DType dtype_of(const Call& call, const Operand& operand);

// An index that counts from the end when it is negative, as one that counts from the start.
Dim wrap_index(const Dim& index, const Dim& size);
// A bound of a Python slice, as a place in [0, size].
Dim clamp_bound(const Dim& bound, const Dim& size);

// As expand, but x may have extra leading axes of size 1, as an assigned value may.
Value broadcast_value(Builder& g, Value x, const Shape& shape);

// A tensor of this shape that holds one element everywhere.
Value filled(Builder& g, const Shape& shape, Value element);
// Where a mask is true: int64 [rank, count].
Value true_places(Builder& g, Value mask);
// Where the flattened mask is true: int64 [count].
Value true_offsets(Builder& g, Value mask);
// Gather and its kin take no narrower type than int32.
Value as_index(Builder& g, Value index);

}  // namespace symport::tensor_ops
