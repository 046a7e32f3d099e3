// Questions about sizes that the builder, the shape rules and the passes share.
#pragma once

#include <optional>

#include "ir/tensor.h"

namespace symport {

// The sum of the sizes, in one step, where adding them one by one would take quadratic time.
Dim total_size(const Shape& sizes);

// shape[start:end] as in Python: a negative bound counts from the end, and both are clamped.
Shape clamped_range(const Shape& shape, int64_t start, int64_t end);

// The axes of `longer` that `shorter` lacks, if they all have size 1.
std::optional<Ints> extra_unit_axes(const Shape& longer, const Shape& shorter);

// Whether the expression is too long to be worth keeping. Each step of a chain
// may double an expression, so a symbol of its own takes the place of one that has grown this far.
bool is_unwieldy(const Dim& dim);

}  // namespace symport
