#pragma once

#include "symbolics/call.h"

namespace symport {

// Python's int() of a number or of a tensor of one element. Floating arithmetic on sizes that has
// an exact integer form, such as int(a / b), ceil(a / b) or int(a * 0.5), gives that expression.
Dim truncate_number(const Call& call, const Operand& number);

}  // namespace symport
