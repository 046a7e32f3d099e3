// A call's arguments as expressions.
#pragma once

#include "ir/expr.h"
#include "symbolics/call.h"
#include "symbolics/promotion.h"

namespace symport {

inline Expr argument(Builder& g, const Call& call, std::string_view name) {
  return {g, call.tensor(name)};
}

// For operators that share a symbolic and name their arguments differently.
inline Expr argument_at(Builder& g, const Call& call, size_t position) {
  return {g, call.to_tensor(call.at(position))};
}

// A tensor or a number, in this type.
inline Expr as_expr(Builder& g, const Operand& operand, DType dtype) {
  return {g, to_tensor(g, operand, dtype)};
}

// x times a Scalar argument, with no node if that is 1 or absent.
inline Expr scaled(Expr x, const Call& call, std::string_view factor) {
  return !call.has(factor) || call[factor].constant() == 1 ? x : x * call.tensor(factor, x.dtype());
}

// The type itself if it is floating, and otherwise the default floating type.
inline DType floating_type(const Call& call, DType dtype) {
  return is_floating(dtype) ? dtype : call.default_float();
}

// The argument `dtype`, for an operator that makes a floating tensor unless it is told otherwise.
inline DType dtype_or_float(const Call& call) {
  return call.dtype("dtype").value_or(call.default_float());
}

}  // namespace symport
