// Shorthands for the standard operators that symbolics and passes build most often. Each returns
// its input when there is nothing to do. Negative axes count from the end.
#pragma once

#include "ir/builder.h"

namespace symport {

Value cast(Builder& g, Value x, DType dtype);
// A scalar constant of x's element type.
Value scalar_like(Builder& g, double value, Value x);
// A tensor filled at run time, so that a large one is not stored.
Value full(Builder& g, const Shape& shape, double value, DType dtype);
// 0, 1, ..., count - 1 as int64.
Value iota(Builder& g, const Dim& count);

// Every size is literal: 0 is zero, and -1 is not allowed.
Value reshape(Builder& g, Value x, const Shape& shape);
// Broadcasts x to exactly this shape.
Value expand(Builder& g, Value x, const Shape& shape);
Value transpose(Builder& g, Value x, const Ints& permutation);
Value swap_axes(Builder& g, Value x, int64_t a, int64_t b);
Value move_axis(Builder& g, Value x, int64_t from, int64_t to);
Value unsqueeze(Builder& g, Value x, const Ints& axes);
Value squeeze(Builder& g, Value x, const Ints& axes);
Value concat(Builder& g, const Values& parts, int64_t axis);

// x[start:end:step] along one axis, clamped as in Python. kToEnd leaves the end open.
inline constexpr int64_t kToEnd = INT64_MAX;
Value slice(Builder& g, Value x, int64_t axis, const Dim& start, const Dim& end, int64_t step = 1);
// x[index] along one axis, which is dropped.
Value select(Builder& g, Value x, int64_t axis, const Dim& index);
// `op` is ReduceSum or one of its kin. No axes means no reduction.
Value reduce(Builder& g, const std::string& op, Value x, const Ints& axes, bool keep_dims);

// 0, 1, ..., rank - 1.
Ints all_axes(int64_t rank);

}  // namespace symport
