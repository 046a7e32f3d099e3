// Reductions, scans, and selections whose size depends on data.
#include <algorithm>

#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

Shape reduced(const Node& node, const Ints& axes) {
  const bool keep_dims = node.attributes.integer("keepdims", 1) != 0;
  const Value data = node.input(0);
  Shape shape;
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      shape.push_back(data.dim(axis));
    } else if (keep_dims) {
      shape.emplace_back(1);
    }
  }
  return shape;
}

Types infer_reduce(const Node& node, DimTable& dims) {
  const Value data = node.input(0);
  if (node.attributes.has("axes")) reject(node, "the axes must be an input, not an attribute");
  if (data.dtype() == DType::Bool && !node.is("ReduceMax") && !node.is("ReduceMin")) {
    reject(node, "the operand must be numbers");
  }
  std::optional<Ints> axes = axes_in(node.input(1), data.rank(), 0);
  if (!axes) {
    const bool keep_dims = node.attributes.integer("keepdims", 1) != 0;
    const std::optional<int64_t> count = product(node.input(1).shape()).constant();
    if (!keep_dims && !count) return {Type::unknown(data.dtype())};
    return {{data.dtype(), fresh_shape(data.rank() - (keep_dims ? 0 : *count), dims)}};
  }
  if (axes->empty() && node.attributes.integer("noop_with_empty_axes", 0) == 0) {
    axes = all_axes(data.rank());
  }
  return {{data.dtype(), reduced(node, *axes)}};
}

Types infer_arg_extreme(const Node& node, DimTable&) {
  return {{DType::Int64, reduced(node, {node.axis("axis", 0)})}};
}

Types infer_top_k(const Node& node, DimTable& dims) {
  Shape shape = node.input(0).shape();
  shape[node.axis("axis", -1)] = sizes_in(node, 1, 1, dims).front();
  return {{node.input(0).dtype(), shape}, {DType::Int64, shape}};
}

// The input with `count` entries on its axis, or flat when the node names no axis.
Type selected(const Node& node, const Dim& count) {
  Type type = node.input(0).type();
  if (!node.attributes.has("axis")) return {type.dtype, {count}};
  type.shape[node.axis("axis", 0)] = count;
  return type;
}

Types infer_unique(const Node& node, DimTable& dims) {
  const Value data = node.input(0);
  const Dim count = dims.fresh();
  const Dim total =
      node.attributes.has("axis") ? data.dim(node.axis("axis", 0)) : product(data.shape());
  const Type for_each{DType::Int64, {count}};
  return {selected(node, count), for_each, {DType::Int64, {total}}, for_each};
}

Types infer_compress(const Node& node, DimTable& dims) {
  shape_of_rank(node, 1, 1);
  if (node.input(1).dtype() != DType::Bool) reject(node, "the condition must be bool");
  return {selected(node, dims.fresh())};
}

Types infer_non_zero(const Node& node, DimTable& dims) {
  return {{DType::Int64, {node.input(0).rank(), dims.fresh()}}};
}

}  // namespace

void register_reduction(ShapeRules& rules) {
  add_all(rules,
          {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
           "ReduceMin", "ReduceProd", "ReduceSum", "ReduceSumSquare"},
          infer_reduce);
  add_all(rules, {"ArgMax", "ArgMin"}, infer_arg_extreme);
  rules.add("CumSum", like_input);
  rules.add("TopK", infer_top_k);
  rules.add("Unique", infer_unique);
  rules.add("Compress", infer_compress);
  rules.add("NonZero", infer_non_zero);
}

}  // namespace symport::shape_rules
