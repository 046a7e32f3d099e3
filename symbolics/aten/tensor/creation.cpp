// Tensors that hold one value everywhere, or the values of a Python list.
#include <algorithm>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {
namespace {

// The like and new forms take from `self` whatever they are not given.
Operand fill_with(Builder& g, const Call& call, const Operand& value, DType default_dtype) {
  const Shape shape = call.has("size") ? call.sizes("size") : shape_of(call["self"]);
  if (call.has("self")) default_dtype = dtype_of(call, call["self"]);
  return filled(g, shape, to_tensor(g, value, call.dtype("dtype").value_or(default_dtype)));
}

Operand zeros(Builder& g, const Call& call) {
  return fill_with(g, call, Dim(0), call.default_float());
}

Operand ones(Builder& g, const Call& call) {
  return fill_with(g, call, Dim(1), call.default_float());
}

Operand full(Builder& g, const Call& call) {
  const Operand& value = call[call.has("value") ? "value" : "fill_value"];
  return fill_with(g, call, value, dtype_of(call, value));
}

Operand scalar_tensor(Builder& /*g*/, const Call& call) {
  return call.tensor("s", dtype_or_float(call));
}

Operand copy(Builder& g, const Call& call) {
  const Value source = call.tensor("src", dtype_of(call, call["self"]));
  return broadcast_value(g, source, shape_of(call["self"]));
}

// Memory that a larger tensor gains is not initialised, so zeros will do.
Operand resize(Builder& g, const Call& call) {
  const Shape shape = call.has("size") ? call.sizes("size") : shape_of(call["the_template"]);
  Value flat = flatten(g, call.tensor("self"));
  const Dim missing = max(product(shape) - flat.dim(0), 0);
  if (missing != 0) flat = concat(g, {flat, full(g, {missing}, 0, flat.dtype())}, 0);
  return regroup(g, crop(g, flat, {product(shape)}), shape);
}

void collect_leaves(const Operand& data, Operands& leaves) {
  if (!data.is(Kind::List)) return leaves.push_back(data);
  for (const Operand& item : data.items()) collect_leaves(item, leaves);
}

Value from_nested_list(Builder& g, const Operand& data, DType dtype) {
  if (!data.is(Kind::List)) return to_tensor(g, data, dtype);
  const Operands& items = data.items();
  if (std::ranges::all_of(items, [](const Operand& item) { return item.is(Kind::Int); })) {
    Shape numbers;
    for (const Operand& item : items) numbers.push_back(item.dim());
    return cast(g, g.dims(numbers), dtype);
  }
  Values rows;
  for (const Operand& item : items) rows.push_back(from_nested_list(g, item, dtype));
  return stack(g, rows, 0);
}

Operand tensor(Builder& g, const Call& call) {
  Operands leaves;
  collect_leaves(call.at(0), leaves);
  const DType inferred =
      leaves.empty() ? call.default_float() : result_type(leaves, call.default_float());
  return from_nested_list(g, call.at(0), call.dtype("dtype").value_or(inferred));
}

Operand one_hot(Builder& g, const Call& call) {
  const Value self = call.tensor("self", DType::Int64);
  Dim classes = call.size("num_classes");
  if (classes == -1) {
    classes = call.to_dim(reduce(g, "ReduceMax", self, all_axes(self.rank()), false)) + 1;
  }
  const Value hit = g.op("Equal", {unsqueeze(g, self, {self.rank()}), progression(g, 0, classes)});
  return cast(g, hit, DType::Int64);
}

}  // namespace

void register_creation(Registry& registry) {
  add_all(registry,
          {"zeros", "zeros_like", "new_zeros", "zero", "_efficientzerotensor", "empty",
           "empty_like", "new_empty", "empty_strided", "new_empty_strided", "empty_permuted"},
          zeros);
  add_all(registry, {"ones", "ones_like", "new_ones"}, ones);
  add_all(registry, {"full", "full_like", "new_full", "fill"}, full);
  add_all(registry, {"scalar_tensor"}, scalar_tensor);
  add_all(registry, {"copy"}, copy);
  add_all(registry, {"resize", "resize_as"}, resize);
  add_all(registry, {"tensor", "as_tensor"}, tensor);
  add_all(registry, {"one_hot"}, one_hot);
}

}  // namespace symport::tensor_ops
