#pragma once

#include <ATen/core/function_schema.h>

namespace symport {

// Raises if a file must not call this operator, because it reaches beyond its arguments: to files,
// to other processes, or to memory that it does not check.
void require_harmless(const c10::FunctionSchema& schema);

}  // namespace symport
