// Editing lists of sizes and of axes.
#pragma once

#include "ir/graph.h"

namespace symport {

// first, first + 1, ..., end - 1.
Ints axes_between(int64_t first, int64_t end);
Ints axes_except(int64_t axis, int64_t rank);
// These axes in this order, then the others.
Ints axes_first(Ints axes, int64_t rank);
Ints inverse_permutation(const Ints& permutation);

// The sizes of the axes [first, end).
Shape sizes_between(Value x, int64_t first, int64_t end);
Shape last_sizes(Value x, int64_t count);
// The shape of x with its last axes replaced.
Shape with_last_sizes(Value x, const Shape& sizes);

Shape joined(Shape front, const Shape& back);
// The shape with the axes [first, end) replaced by `sizes`.
Shape splice(Shape shape, int64_t first, int64_t end, const Shape& sizes);
Shape with_size(Shape shape, int64_t axis, const Dim& size);

// As the result of a selection is, and as the axes of a model's inputs hardly ever are.
bool is_often_zero(const Dim& size);

}  // namespace symport
