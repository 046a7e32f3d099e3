// Operators that make a tensor from sizes, or at random.
#include <algorithm>
#include <cmath>

#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

Types infer_constant(const Node& node, DimTable&) {
  return {node.attributes.tensor("value").type()};
}

Types infer_constant_of_shape(const Node& node, DimTable& dims) {
  const Attributes& attributes = node.attributes;
  const DType dtype = attributes.has("value") ? attributes.tensor("value").dtype() : DType::Float32;
  const std::optional<Shape> shape = sizes_in(node.input(0), dims);
  return {shape ? Type{dtype, *shape} : Type::unknown(dtype)};
}

Dim real_range_length(const Node& node, DimTable& dims) {
  if (!std::ranges::all_of(node.inputs(), &Value::constant)) return dims.fresh();
  const auto number = [&](size_t place) { return node.input(place).constant()->reals().at(0); };
  const double exact = std::ceil((number(1) - number(0)) / number(2));
  if (!std::isfinite(exact)) reject(node, "the range has no end");
  // Runtimes differ in the precision that they count with.
  const auto single = [&](size_t place) { return static_cast<float>(number(place)); };
  const float span = single(1) - single(0);
  const bool is_ambiguous =
      node.input(0).dtype() == DType::Float32 &&
      (std::ceil(span / single(2)) != exact || std::ceil(span / number(2)) != exact);
  return is_ambiguous ? dims.fresh() : static_cast<int64_t>(std::clamp(exact, 0.0, 0x1p62));
}

Types infer_range(const Node& node, DimTable& dims) {
  const DType dtype = common_dtype(node);
  for (size_t place = 0; place < 3; ++place) shape_of_rank(node, place, 0);
  if (is_floating(dtype)) return {{dtype, {real_range_length(node, dims)}}};
  const std::optional<Shape> start = known_dims(node.input(0));
  const std::optional<Shape> limit = known_dims(node.input(1));
  const std::optional<Shape> step = known_dims(node.input(2));
  if (!start || !limit || !step) return {{dtype, {dims.fresh()}}};
  const Dim span = limit->front() - start->front();
  const bool descends = provably_less(step->front(), 0);
  const Dim count = descends ? ceil_div(-span, -step->front()) : ceil_div(span, step->front());
  return {{dtype, {max(count, 0)}}};
}

Types infer_one_hot(const Node& node, DimTable& dims) {
  Shape shape = node.input(0).shape();
  const int64_t axis = normalize_axis(node.attributes.integer("axis", -1), std::ssize(shape) + 1);
  shape.insert(shape.begin() + axis, size_in(node.input(1), dims));
  return {{node.input(2).dtype(), shape}};
}

Types infer_like_with_dtype(const Node& node, DimTable&) {
  return {{dtype_or(node, "dtype", node.input(0).dtype()), node.input(0).shape()}};
}

Types infer_random(const Node& node, DimTable&) {
  return {{dtype_or(node, "dtype", DType::Float32), to_shape(node.attributes.integers("shape"))}};
}

Types infer_multinomial(const Node& node, DimTable&) {
  const Dim& batch = shape_of_rank(node, 0, 2).front();
  return {
      {dtype_or(node, "dtype", DType::Int32), {batch, node.attributes.integer("sample_size", 1)}}};
}

Types infer_window(const Node& node, DimTable& dims) {
  return {{dtype_or(node, "output_datatype", DType::Float32), {size_in(node.input(0), dims)}}};
}

}  // namespace

void register_creation(ShapeRules& rules) {
  rules.add("Constant", infer_constant);
  rules.add("ConstantOfShape", infer_constant_of_shape);
  rules.add("Range", infer_range);
  rules.add("OneHot", infer_one_hot);
  add_all(rules, {"Bernoulli", "EyeLike", "RandomNormalLike", "RandomUniformLike"},
          infer_like_with_dtype);
  add_all(rules, {"RandomNormal", "RandomUniform"}, infer_random);
  rules.add("Multinomial", infer_multinomial);
  add_all(rules, {"BlackmanWindow", "HammingWindow", "HannWindow"}, infer_window);
}

}  // namespace symport::shape_rules
