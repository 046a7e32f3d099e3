// Symbolics from formulas. They take their arguments by position, since the overloads of one
// operator name them differently, and they promote types as PyTorch does.
#pragma once

#include "symbolics/arguments.h"
#include "symbolics/registry.h"

namespace symport::math {

using UnaryFormula = Expr (*)(Expr);
using BinaryFormula = Expr (*)(Expr, Expr);
using FormulaWithOptions = Expr (*)(Expr, const Call&);

// The result type of the first `count` arguments.
DType common_type(const Call& call, size_t count);
// A tensor argument, made floating if it is not.
Expr floating_argument(Builder& g, const Call& call, std::string_view name);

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
