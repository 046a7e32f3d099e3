#include "symbolics/promotion.h"

#include "ir/ops.h"

namespace symport {
namespace {

using Kind = Operand::Kind;

int category(DType dtype) {
  if (dtype == DType::Undefined) return 0;
  if (dtype == DType::Bool) return 1;
  return is_floating(dtype) ? 3 : 2;
}

// The lower rank counts only if it is of a higher category.
DType outrank(DType higher, DType lower) {
  return category(lower) > category(higher) ? lower : higher;
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (category(a) != category(b)) return outrank(a, b);
  if (is_floating(a) && size_of(a) == size_of(b)) return DType::Float32;
  if (is_unsigned(a) != is_unsigned(b) && size_of(a) == 1 && size_of(b) == 1) return DType::Int16;
  return size_of(a) > size_of(b) ? a : b;
}

DType result_type(const Operands& operands, DType default_float) {
  DType with_axes = DType::Undefined;
  DType without_axes = DType::Undefined;
  DType numbers = DType::Undefined;
  for (const Operand& operand : operands) {
    if (operand.is(Kind::Bool)) {
      numbers = promote_types(numbers, DType::Bool);
    } else if (operand.is(Kind::Int)) {
      numbers = promote_types(numbers, DType::Int64);
    } else if (operand.is(Kind::Float)) {
      numbers = promote_types(numbers, default_float);
    } else if (!operand.is_none()) {
      const Value value = operand.value();
      const bool is_scalar = value.type().has_shape && value.rank() == operand.is(Kind::Complex);
      DType& group = is_scalar ? without_axes : with_axes;
      group = promote_types(group, value.dtype());
    }
  }
  return outrank(with_axes, outrank(without_axes, numbers));
}

Value to_tensor(Builder& g, const Operand& operand, DType dtype) {
  if (operand.is(Kind::Int)) {
    const std::optional<int64_t> known = operand.dim().constant();
    return known ? g.integer(*known, dtype) : cast(g, g.dim(operand.dim()), dtype);
  }
  if (!operand.is_number() && !operand.is(Kind::Tensor)) {
    unsupported("{} where a tensor is expected", describe(operand.kind()));
  }
  return operand.value() ? cast(g, operand.value(), dtype) : g.scalar(*operand.constant(), dtype);
}

}  // namespace symport
