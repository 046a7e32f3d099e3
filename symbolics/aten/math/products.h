#pragma once

#include "symbolics/aten/math/expr.h"

namespace symport::math {

// torch.matmul, of two tensors of one type.
Expr matmul(Expr a, Expr b);

}  // namespace symport::math
