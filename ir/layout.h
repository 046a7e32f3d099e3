// Ways to lay elements out, made of the shorthands in ops.h. Each returns its input when there is
// nothing to do.
#pragma once

#include <string>

#include "ir/ops.h"
#include "ir/shapes.h"

namespace symport {

// A reshape that reads no sizes at run time when only axes of size 1 come or go.
Value regroup(Builder& g, Value x, const Shape& shape);
// Makes one axis of the axes [first, end).
Value merge_axes(Builder& g, Value x, int64_t first, int64_t end);
Value flatten(Builder& g, Value x);
// Adds leading axes of size 1 until x has at least this rank.
Value raise_rank(Builder& g, Value x, int64_t rank);
// Adds trailing axes of size 1, so that x broadcasts against `rank` axes from `axis` on.
Value align_at(Builder& g, Value x, int64_t axis, int64_t rank);

Value stack(Builder& g, Values parts, int64_t axis);
Value flip(Builder& g, Value x, Ints axes);
// The leading corner of x that has this shape.
Value crop(Builder& g, Value x, const Shape& shape);
// Pads the last axes by these amounts, one for each. A negative amount crops. `fill` is a scalar,
// and zero if it is absent.
Value pad_last(Builder& g, Value x, const Shape& before, const Shape& after, Value fill = {},
               const std::string& mode = "constant");
Value pad_axis(Builder& g, Value x, int64_t axis, const Dim& before, const Dim& after,
               Value fill = {}, const std::string& mode = "constant");
// Cuts the axis to this length, or fills it up with zeros.
Value with_length(Builder& g, Value x, int64_t axis, const Dim& length);

// `count` int64 numbers from `start`, `step` apart.
Value progression(Builder& g, const Dim& start, const Dim& count, const Dim& step = 1);
// Stacks what `body` gives for each index along the first axis. The result has this shape even if
// the loop never runs, and so cannot know the shape of what it would have stacked.
Value stack_loop(Builder& g, const Shape& shape, const std::function<Value(Value index)>& body);

}  // namespace symport
