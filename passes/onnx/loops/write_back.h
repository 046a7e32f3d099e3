// The one write after a loop that stands for those of all its steps.
#pragma once

#include "ir/expr.h"
#include "passes/onnx/loops/write_plan.h"

namespace symport::loops {

// The buffer with the slices of `updates` along the axis at these places, in this order. A place of
// -1 leaves its slice out.
Value write_back(Expr buffer, int64_t axis, Expr places, Expr updates, WritePlan::Kind kind);

}  // namespace symport::loops
