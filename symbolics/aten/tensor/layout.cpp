#include "symbolics/aten/tensor/layout.h"

#include <algorithm>

#include "symbolics/promotion.h"

namespace symport::tensor_ops {

Shape shape_of(const Operand& operand) {
  if (operand.is_number()) return {};
  if (!operand.is(Kind::Tensor) && !operand.is(Kind::Complex)) {
    unsupported("{} where a tensor is expected", describe(operand.kind()));
  }
  Shape shape = operand.value().shape();
  if (operand.is(Kind::Complex)) shape.pop_back();
  return shape;
}

DType dtype_of(const Call& call, const Operand& operand) {
  const DType real = result_type({operand}, call.default_float());
  if (!operand.is(Kind::Complex)) return real;
  return real == DType::Float64 ? DType::Complex128 : DType::Complex64;
}

Dim wrap_index(const Dim& index, const Dim& size) {
  if (index.is_constant()) return index.constant_term() < 0 ? index + size : index;
  const Dim is_negative = min(max(-index, 0), 1);
  return index + size * is_negative;
}

Dim clamp_bound(const Dim& bound, const Dim& size) {
  if (bound == kToEnd) return size;
  return min(max(wrap_index(bound, size), 0), size);
}

Value broadcast_value(Builder& g, Value x, const Shape& shape) {
  const int64_t extra = std::max<int64_t>(x.rank() - std::ssize(shape), 0);
  x = squeeze(g, x, all_axes(extra));
  return x.rank() == 0 ? filled(g, shape, x) : expand(g, x, shape);
}

Value filled(Builder& g, const Shape& shape, Value element) {
  const Tensor* known = element.name().empty() ? element.constant() : nullptr;
  if (!known || shape.empty()) return expand(g, regroup(g, element, {}), shape);
  const Tensor value = Tensor::from_bytes(known->dtype(), {1}, known->load().data);
  return g.with_shape(g.op("ConstantOfShape", {g.dims(shape)}, {{"value", value}}), shape);
}

Value true_places(Builder& g, Value mask) {
  return g.op("NonZero", {raise_rank(g, cast(g, mask, DType::Bool), 1)});
}

Value true_offsets(Builder& g, Value mask) {
  return squeeze(g, true_places(g, flatten(g, mask)), {0});
}

Value as_index(Builder& g, Value index) {
  return index.dtype() == DType::Int32 ? index : cast(g, index, DType::Int64);
}

}  // namespace symport::tensor_ops
