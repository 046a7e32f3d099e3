// Symbolics from formulas. They take their arguments by position, since the overloads of one
// operator name them differently, and they promote types as PyTorch does.
#pragma once

#include <functional>
#include <initializer_list>

#include "symbolics/aten/math/expr.h"
#include "symbolics/promotion.h"
#include "symbolics/registry.h"

namespace symport::math {

using UnaryFormula = Expr (*)(Expr);
using BinaryFormula = Expr (*)(Expr, Expr);
using FormulaWithOptions = Expr (*)(Expr, const Call&);

// Adds one symbolic under several names, each of which is prefixed with `space`.
void add_all(Registry& registry, std::initializer_list<const char*> names, const Symbolic& symbolic,
             const std::string& space = "aten::");

Expr as_expr(Builder& g, const Operand& operand, DType dtype);
// The result type of the first `count` arguments.
DType common_type(const Call& call, size_t count);
// The type itself if it is floating, and otherwise the default floating type.
DType floating_type(const Call& call, DType dtype);
// A tensor argument, made floating if it is not.
Expr floating_argument(Builder& g, const Call& call, std::string_view name);
// x times a Scalar argument, with no node if that is 1 or absent.
Expr scaled(Expr x, const Call& call, std::string_view factor);

// The formula works in the common type of the arguments.
Symbolic in_common_type(UnaryFormula formula);
Symbolic in_common_type(BinaryFormula formula);
// The result is floating. 16-bit floats are computed in float32 and rounded once, as in PyTorch.
Symbolic in_floats(UnaryFormula formula);
Symbolic in_floats(BinaryFormula formula);
Symbolic in_floats(FormulaWithOptions formula);
// The same, computed in float64, for formulas that lose digits on the way.
Symbolic in_float64(UnaryFormula formula);
Symbolic in_float64(BinaryFormula formula);
// One ONNX operator on floats.
Symbolic float_operator(std::string op);

}  // namespace symport::math
