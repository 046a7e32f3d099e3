// Operators that rearrange, repeat, join or pad elements.
#include <algorithm>

#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

Types infer_shape(const Node& node, DimTable&) {
  const Shape read = clamped_range(node.input(0).shape(), node.attributes.integer("start", 0),
                                   node.attributes.integer("end", kToEnd));
  return {{DType::Int64, {std::ssize(read)}}};
}

Types infer_size(const Node&, DimTable&) { return {{DType::Int64, {}}}; }

// What one entry of a Reshape's target means; -1 stays.
Dim reshaped_size(const Node& node, int64_t axis, const Dim& wanted, DimTable& dims) {
  const Value data = node.input(0);
  // An integer read from data may be the -1 that asks for the rest.
  const bool is_signed = wanted.any_symbol([](const Symbol& s) { return s.may_be_negative; });
  if (is_signed && !provably_nonnegative(wanted)) return dims.fresh();
  if (node.attributes.integer("allowzero", 0) != 0) return wanted;
  if (wanted == 0) return data.dim(axis);
  // Otherwise a size that turns out to be 0 copies the input's.
  const bool is_literal = wanted.is_constant() || axis >= data.rank() || wanted == data.dim(axis) ||
                          provably_less(0, wanted);
  return is_literal ? wanted : dims.fresh();
}

Types infer_reshape(const Node& node, DimTable& dims) {
  const Value data = node.input(0);
  shape_of_rank(node, 1, 1);
  std::optional<Shape> shape = sizes_in(node.input(1), dims);
  if (!shape) return {Type::unknown(data.dtype())};
  if (known_dims(node.input(1))) {
    for (int64_t axis = 0; axis < std::ssize(*shape); ++axis) {
      (*shape)[axis] = reshaped_size(node, axis, (*shape)[axis], dims);
    }
  }
  const Dim total = product(data.shape());
  if (const auto rest = std::ranges::find(*shape, Dim(-1)); rest != shape->end()) {
    *rest = 1;
    const Dim others = product(*shape);
    if (others == 0) reject(node, "the size -1 is ambiguous beside a size of 0");
    *rest = floor_div(total, others);
  }
  const auto is_negative = [](const Dim& size) { return size.constant().value_or(0) < 0; };
  const std::optional<int64_t> excess = (total - product(*shape)).constant();
  if (excess.value_or(0) != 0 || std::ranges::any_of(*shape, is_negative)) {
    reject(node, fmt::format("the elements do not fit the shape {}", to_string(*shape)));
  }
  return {{data.dtype(), *shape}};
}

Types infer_flatten(const Node& node, DimTable&) {
  const Value data = node.input(0);
  int64_t axis = node.attributes.integer("axis", 1);
  if (axis < 0) axis += data.rank();
  const Dim rows = product(part_of(data.shape(), 0, axis));
  return {{data.dtype(), {rows, product(part_of(data.shape(), axis))}}};
}

// For a Squeeze or Unsqueeze whose axes are known only at run time.
Types with_rank_changed(const Node& node, int64_t sign, DimTable& dims) {
  const Value data = node.input(0);
  const std::optional<int64_t> count = product(node.input(1).shape()).constant();
  if (!count) return {Type::unknown(data.dtype())};
  return {{data.dtype(), fresh_shape(data.rank() + sign * *count, dims)}};
}

Types infer_squeeze(const Node& node, DimTable& dims) {
  const Value data = node.input(0);
  const std::optional<Ints> axes = axes_in(node.input(1), data.rank(), 0);
  if (!axes) return with_rank_changed(node, -1, dims);
  Shape shape;
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    const Dim& size = data.dim(axis);
    if (node.input(1) ? std::ranges::count(*axes, axis) > 0 : size == 1) {
      same_size(node, size, 1);
    } else if (node.input(1) || size.is_constant() || provably_different(size, 1)) {
      shape.push_back(size);
    } else {
      return {Type::unknown(data.dtype())};
    }
  }
  return {{data.dtype(), shape}};
}

Types infer_unsqueeze(const Node& node, DimTable& dims) {
  Type type = node.input(0).type();
  std::optional<Ints> axes = known_integers(node.input(1));
  if (!axes) return with_rank_changed(node, 1, dims);
  const int64_t rank = std::ssize(type.shape) + std::ssize(*axes);
  for (int64_t& axis : *axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(*axes);
  if (std::ranges::adjacent_find(*axes) != axes->end()) reject(node, "an axis is repeated");
  for (const int64_t axis : *axes) type.shape.insert(type.shape.begin() + axis, 1);
  return {type};
}

Types infer_transpose(const Node& node, DimTable&) {
  const Value data = node.input(0);
  const Ints all = all_axes(data.rank());
  const Ints permutation = node.attributes.integers("perm", {all.rbegin(), all.rend()});
  if (!std::ranges::is_permutation(permutation, all)) reject(node, "perm must name each axis once");
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(data.dim(axis));
  return {{data.dtype(), shape}};
}

Types infer_expand(const Node& node, DimTable& dims) {
  const Value data = node.input(0);
  const std::optional<Shape> target = sizes_in(node.input(1), dims);
  if (!target) return {Type::unknown(data.dtype())};
  Shape shape = broadcast(data.shape(), *target);
  if (!known_dims(node.input(1))) {
    // No tensor has the target's sizes, so nothing could compute an expression of them.
    for (size_t i = shape.size() - target->size(); i < shape.size(); ++i) {
      if (!shape[i].is_constant()) shape[i] = dims.fresh();
    }
  }
  return {{data.dtype(), shape}};
}

Types infer_tile(const Node& node, DimTable& dims) {
  Type type = node.input(0).type();
  const Shape repeats = sizes_in(node, 1, std::ssize(type.shape), dims);
  const bool is_known = known_dims(node.input(1)).has_value();
  for (size_t i = 0; i < repeats.size(); ++i) {
    type.shape[i] = is_known ? type.shape[i] * repeats[i] : repeats[i];
  }
  return {type};
}

Types infer_concat(const Node& node, DimTable&) {
  const int64_t axis = normalize_axis(node.attributes.integer("axis"), node.input(0).rank());
  Shape shape = node.input(0).shape();
  Shape lengths;
  for (size_t place = 0; place < node.inputs().size(); ++place) {
    const Shape& next = shape_of_rank(node, place, std::ssize(shape));
    lengths.push_back(next[axis]);
    for (int64_t i = 0; i < std::ssize(shape); ++i) {
      if (i != axis) shape[i] = same_size(node, shape[i], next[i]);
    }
  }
  shape[axis] = total_size(lengths);
  return {{common_dtype(node), shape}};
}

Types infer_split(const Node& node, DimTable& dims) {
  const int64_t axis = node.axis("axis", 0);
  const int64_t count = std::ssize(node.outputs());
  const Dim& total = node.input(0).dim(axis);
  Shape sizes;
  if (node.input(1)) {
    sizes = sizes_in(node, 1, count, dims);
    same_size(node, total_size(sizes), total);
  } else {
    sizes.assign(count, ceil_div(total, count));
    sizes.back() = total - sizes.front() * (count - 1);
  }
  Types types(count, node.input(0).type());
  for (int64_t i = 0; i < count; ++i) types[i].shape[axis] = sizes[i];
  return types;
}

Types infer_pad(const Node& node, DimTable& dims) {
  const Value data = node.input(0);
  const DType dtype = common_dtype(node, {0, 2});
  const std::optional<Ints> axes = axes_in(node.input(3), data.rank(), data.rank());
  if (!axes) return {{dtype, fresh_shape(data.rank(), dims)}};
  const std::optional<Shape> pads = known_dims(node.input(1));
  if (pads && pads->size() != 2 * axes->size()) reject(node, "each axis needs two pads");
  Shape shape = data.shape();
  for (size_t i = 0; i < axes->size(); ++i) {
    Dim& size = shape[(*axes)[i]];
    size = pads ? size + (*pads)[i] + (*pads)[i + axes->size()] : dims.fresh();
  }
  return {{dtype, shape}};
}

}  // namespace

void register_layout(ShapeRules& rules) {
  rules.add("Shape", infer_shape);
  rules.add("Size", infer_size);
  rules.add("Reshape", infer_reshape);
  rules.add("Flatten", infer_flatten);
  rules.add("Squeeze", infer_squeeze);
  rules.add("Unsqueeze", infer_unsqueeze);
  rules.add("Transpose", infer_transpose);
  rules.add("Expand", infer_expand);
  rules.add("Tile", infer_tile);
  rules.add("Concat", infer_concat);
  rules.add("Split", infer_split);
  rules.add("Pad", infer_pad);
  add_all(rules, {"ReverseSequence", "Trilu"}, like_input);
}

}  // namespace symport::shape_rules
