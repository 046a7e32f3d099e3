// Shapes, and ways to lay elements out, that the symbolics of this folder share.
#pragma once

#include "ir/ops.h"
#include "symbolics/call.h"

namespace symport::tensor_ops {

using Kind = Operand::Kind;

// What PyTorch sees: a number has no axes, and a complex tensor has no axis of pairs.
Shape shape_of(const Operand& operand);
DType dtype_of(const Call& call, const Operand& operand);

// The shape with the axes [first, last) replaced by `sizes`.
Shape splice(Shape shape, int64_t first, int64_t last, const Shape& sizes);
Shape with_size(Shape shape, int64_t axis, const Dim& size);
Ints inverse_permutation(const Ints& permutation);
// These axes in this order, then the others.
Ints axes_first(Ints axes, int64_t rank);

// An index that counts from the end when it is negative, as one that counts from the start.
Dim wrap_index(const Dim& index, const Dim& size);
// A bound of a Python slice, as a place in [0, size].
Dim clamp_bound(const Dim& bound, const Dim& size);

// A reshape that reads no sizes at run time when only axes of size 1 come or go.
Value regroup(Builder& g, Value x, const Shape& shape);
// Makes one axis of the axes [first, last).
Value merge_axes(Builder& g, Value x, int64_t first, int64_t last);
Value flatten(Builder& g, Value x);
// Adds leading axes of size 1 until x has at least this rank.
Value raise_rank(Builder& g, Value x, int64_t rank);
// Adds trailing axes of size 1, so that x broadcasts against `rank` axes from `axis` on.
Value align_at(Builder& g, Value x, int64_t axis, int64_t rank);
// As expand, but x may have extra leading axes of size 1, as an assigned value may.
Value broadcast_value(Builder& g, Value x, const Shape& shape);
// The leading corner of x that has this shape.
Value crop(Builder& g, Value x, const Shape& shape);
Value stack(Builder& g, Values parts, int64_t axis);

// A tensor of this shape that holds one element everywhere.
Value filled(Builder& g, const Shape& shape, Value element);
// `count` int64 numbers from `start`, `step` apart.
Value progression(Builder& g, const Dim& start, const Dim& count, const Dim& step = 1);
// Where a mask is true: int64 [rank, count].
Value true_places(Builder& g, Value mask);
// Where the flattened mask is true: int64 [count].
Value true_offsets(Builder& g, Value mask);
// Gather and its kin take no narrower type than int32.
Value as_index(Builder& g, Value index);

}  // namespace symport::tensor_ops
