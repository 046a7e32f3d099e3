// Nodes that change the shape and leave the elements in their order.
#include <algorithm>

#include "ir/ops.h"
#include "ir/sizes.h"
#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

bool keeps_order(const Node& node) {
  if (node.is("Reshape") || node.is("Squeeze") || node.is("Unsqueeze") || node.is("Flatten")) {
    return true;
  }
  const Value x = node.input(0);
  if (node.is("Expand")) return product(x.shape()) == product(node.output().shape());
  if (!node.is("Transpose") || !node.attributes.has("perm")) return false;
  Ints moved = node.attributes.integers("perm");
  std::erase_if(moved, [&](int64_t axis) { return x.dim(axis) == 1; });
  return std::ranges::is_sorted(moved);
}

// A target in which 0 copies a size and -1 takes the rest. The rest cannot be told if another size
// is 0, so -1 needs all others to be positive.
std::optional<Ints> constant_target(const Shape& from, const Shape& to) {
  Ints target;
  bool may_be_empty = false;
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i].constant().value_or(0) > 0) {
      target.push_back(to[i].constant_term());
    } else if (i < from.size() && from[i] == to[i]) {
      target.push_back(0);
      may_be_empty = may_be_empty || !provably_less(0, to[i]);
    } else {
      target.push_back(-1);
    }
  }
  const auto unknown = std::ranges::count(target, -1);
  return unknown == 0 || (unknown == 1 && !may_be_empty) ? std::optional(target) : std::nullopt;
}

// x in this shape by at most one node that needs no sizes at run time, or absent.
Value reshape_statically(Rewriter& g, Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (const std::optional<Ints> target = constant_target(x.shape(), shape)) {
    return g.op("Reshape", {x, g.integers(*target)});
  }
  if (const auto added = extra_unit_axes(shape, x.shape())) return unsqueeze(g, x, *added);
  if (const auto dropped = extra_unit_axes(x.shape(), shape)) return squeeze(g, x, *dropped);
  for (int64_t axis = 0; shape.size() == 2 && axis <= x.rank(); ++axis) {
    const auto split = x.shape().begin() + axis;
    if (Shape{product({x.shape().begin(), split}), product({split, x.shape().end()})} == shape) {
      return g.op("Flatten", {x}, {{"axis", axis}});
    }
  }
  return {};
}

// Whether the node is a Reshape whose target means the same for any input.
bool has_absolute_target(const Node& node) {
  if (!node.is("Reshape")) return false;
  if (node.attributes.integer("allowzero", 0) != 0) return true;
  const std::optional<Ints> target = literal_integers(node.input(1));
  return target && std::ranges::count(*target, 0) == 0;
}

bool drop_same_shape(Rewriter& g, Node& node) {
  return node.output().shape() == node.input(0).shape() && keeps_order(node) &&
         g.replace(node, node.input(0));
}

bool merge_reshapes(Rewriter& g, Node& node) {
  const Node* inner = made_by(node.input(0));
  if (!inner || !keeps_order(*inner) || !keeps_order(node)) return false;
  const Value source = inner->input(0);
  if (const Value direct = reshape_statically(g, source, node.output().shape())) {
    return g.replace(node, direct);
  }
  return has_absolute_target(node) && g.rewire(node, {source, node.input(1)});
}

bool make_target_constant(Rewriter& g, Node& node) {
  if (const std::optional<Ints> target = literal_integers(node.input(1))) {
    // Without a 0 the attribute says nothing, and ONNX Runtime fuses less where it is set.
    if (!node.attributes.has("allowzero") || std::ranges::count(*target, 0) > 0) return false;
    node.attributes.erase("allowzero");
    return true;
  }
  if (node.input(1).constant()) return false;
  const Value direct = reshape_statically(g, node.input(0), node.output().shape());
  return direct && g.replace(node, direct);
}

// Reshape, elementwise, Reshape: the first is not needed.
bool merge_across_elementwise(Rewriter& g, Node& node) {
  const Node* middle = made_only_for_user(node.input(0));
  const std::optional<size_t> place = middle ? only_tensor_operand(*middle) : std::nullopt;
  const Node* first = place ? made_only_for_user(middle->input(*place)) : nullptr;
  if (!first || !keeps_order(*first) || first->input(0).shape() != node.output().shape()) {
    return false;
  }
  g.set_origin(middle->origin);
  const Values inputs = with(middle->inputs(), *place, first->input(0));
  return g.replace(node, g.op(middle->op(), inputs, middle->attributes));
}

// Sizes that lie side by side in one tensor's shape are read by one node.
bool read_sizes_together(Rewriter& g, Node& node) {
  const std::optional<Shape>& wanted = node.output().as_dims();
  if (!wanted) return false;
  for (const Value piece : node.inputs()) {
    const Node* reader = made_by(piece, "Shape");
    if (!reader) continue;
    const Shape& shape = reader->input(0).shape();
    const auto found = std::ranges::search(shape, *wanted);
    if (found.empty()) continue;
    Attributes range;
    if (found.begin() != shape.begin()) range.set({"start", found.begin() - shape.begin()});
    if (found.end() != shape.end()) range.set({"end", found.end() - shape.begin()});
    const Value sizes =
        g.typed_op("Shape", {reader->input(0)}, range, {node.output().type()}).output();
    sizes.set_dims(*wanted);
    return g.replace(node, sizes);
  }
  return false;
}

}  // namespace

void register_reshapes(Rules& rules) {
  rules.add({"Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}, drop_same_shape);
  rules.add({"Expand", "Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}, merge_reshapes);
  rules.add({"Flatten", "Reshape", "Squeeze", "Unsqueeze"}, merge_across_elementwise);
  rules.add({"Reshape"}, make_target_constant);
  rules.add({"Concat"}, read_sizes_together);
}

}  // namespace symport::simplify
