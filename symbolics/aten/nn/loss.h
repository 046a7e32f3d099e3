#pragma once

#include "symbolics/arguments.h"

namespace symport::nn {

// Numbered as in the argument `reduction`.
enum class LossReduction : uint8_t { None, Mean, Sum };

LossReduction reduction_of(const Call& call);
Expr total(const Expr& x);
// Applies the argument `reduction`.
Expr reduced(const Expr& losses, const Call& call);

}  // namespace symport::nn
