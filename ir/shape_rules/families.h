// The families of shape rules, and what they share.
#pragma once

#include <initializer_list>
#include <optional>

#include "ir/ops.h"
#include "ir/shape_rules/rules.h"
#include "ir/shapes.h"
#include "ir/sizes.h"

namespace symport::shape_rules {

void register_elementwise(ShapeRules& rules);
void register_reduction(ShapeRules& rules);
void register_layout(ShapeRules& rules);
void register_indexing(ShapeRules& rules);
void register_creation(ShapeRules& rules);
void register_linear_algebra(ShapeRules& rules);
void register_convolution(ShapeRules& rules);
void register_image(ShapeRules& rules);
void register_layers(ShapeRules& rules);
void register_sequence(ShapeRules& rules);

// Adds one rule for several operators.
void add_all(ShapeRules& rules, std::initializer_list<const char*> ops, const ShapeRule& rule);

// The rule of an operator whose output has the type of its first input.
Types like_input(const Node& node, DimTable& dims);

// Raises with the operator, the types of its inputs and the problem.
[[noreturn]] void reject(const Node& node, const std::string& problem);

// The element type of the inputs at these places, which must agree. Absent inputs are skipped.
DType common_dtype(const Node& node, std::initializer_list<size_t> places);
DType common_dtype(const Node& node);  // of all inputs
// The element type that an attribute names, unless it is missing or 0.
DType dtype_or(const Node& node, std::string_view attribute, DType fallback);
// Raises unless the input is absent, or is int32 or int64.
void require_indices(const Node& node, size_t place);
// The shape of an input that must have this rank.
const Shape& shape_of_rank(const Node& node, size_t place, int64_t rank);

// Of two forms of one size, the one that says more. The first wins a tie.
Dim simpler(const Dim& a, const Dim& b);
// The simpler of two sizes that the operator needs to be equal. Raises if they cannot be.
Dim same_size(const Node& node, const Dim& a, const Dim& b);

// The elements of a small integer tensor, where they are known.
std::optional<Shape> known_dims(Value value);
std::optional<Ints> known_integers(Value value);
// The only element of an integer tensor, or a fresh size.
Dim size_in(Value value, DimTable& dims);
// The elements of a list of sizes, fresh where unknown. Nothing if its length is not a constant.
std::optional<Shape> sizes_in(Value value, DimTable& dims);
// The same for a list that must have this length.
Shape sizes_in(const Node& node, size_t place, int64_t count, DimTable& dims);
// The axes in an optional input, made non-negative: `count` from 0 if it is absent, and nothing
// if they are not constant.
std::optional<Ints> axes_in(Value value, int64_t rank, int64_t count);

Shape fresh_shape(int64_t rank, DimTable& dims);
// The sizes of the axes from `start` to before `end`, or to the last.
Shape part_of(const Shape& shape, int64_t start, std::optional<int64_t> end = {});

}  // namespace symport::shape_rules
