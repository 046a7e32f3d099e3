// What rules ask about the nodes before them.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace symport::simplify {

// Operators of one input that work on each element alone.
inline constexpr std::initializer_list<const char*> kUnaryOps{
    "Abs",        "Cast",        "Ceil",      "Cos",       "Elu", "Erf",      "Exp",  "Floor",
    "Gelu",       "HardSigmoid", "HardSwish", "LeakyRelu", "Log", "Mish",     "Neg",  "Not",
    "Reciprocal", "Relu",        "Selu",      "Sigmoid",   "Sin", "Softplus", "Sqrt", "Tanh"};
// Operators that broadcast all of their inputs together.
inline constexpr std::initializer_list<const char*> kBroadcastingOps{
    "Add", "And", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max", "Min",
    "Mod", "Mul", "Or",  "Pow",   "Sub",     "Where",          "Xor"};

// Whether the node's inputs and outputs are all tensors of known type and rank.
bool is_typed(const Node& node);

// Whether the node has so many inputs or outputs that to look at it for each would be quadratic.
bool is_wide(const Node& node);

// The node that gives the value, if a rule may look through it and it is this operator (or any).
Node* made_by(Value value, std::string_view op = {});
// The same, if the value has one use and that is in the same graph: the node dies with its user.
Node* made_only_for_user(Value value, std::string_view op = {});

// A constant that is not a weight.
const Tensor* literal(Value value);
std::optional<Ints> literal_integers(Value value);
// The number that every element of a small literal is, if a double holds it exactly.
std::optional<double> uniform_literal(Value value);
// The same for a literal of rank 0.
std::optional<double> scalar_literal(Value value);

// The operand of a binary node that is beside one for which `test` holds, or absent.
Value beside(const Node& node, const std::function<bool(Value)>& test);

// The only input of an elementwise node that is not a scalar constant, by its place.
std::optional<size_t> only_tensor_operand(const Node& node);

// A list with one value replaced.
Values with(Values values, size_t place, Value value);

}  // namespace symport::simplify
