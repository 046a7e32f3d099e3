// Elementary functions that ONNX lacks, or defines otherwise than PyTorch.
#pragma once

#include <span>

#include "ir/formulas.h"

namespace symport::math {

// For floating and integer types.
Expr sign(Expr x);
Expr truncated_divide(Expr a, Expr b);
Expr floor_divide(Expr a, Expr b);
Expr fmod(Expr a, Expr b);       // with the sign of a
Expr remainder(Expr a, Expr b);  // with the sign of b
Expr power(Expr base, Expr exponent);
Expr sign_bit(Expr x);  // true for -0.0; the sign of a NaN cannot be read

// For floating types.
Expr trunc(Expr x);
Expr copy_sign(Expr magnitude, Expr source);
Expr round_decimals(Expr x, int64_t decimals);
Expr log2(Expr x);
Expr log10(Expr x);
Expr softplus(Expr x);
Expr log_add_exp(Expr a, Expr b);
Expr ldexp(Expr x, Expr exponent);
Expr atan2(Expr y, Expr x);
Expr lerp(Expr start, Expr end, Expr weight);
Expr sinc(Expr x);
// torch.linspace, between two scalars.
Expr evenly_spaced(Expr start, Expr end, const Dim& count);

// coefficients[0] + coefficients[1] * x + ..., of degree 1 or more.
Expr polynomial(Expr x, std::span<const double> coefficients);

}  // namespace symport::math
