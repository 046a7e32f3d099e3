// Operators that move elements.
#include <algorithm>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

Value plain_reshape(const Site& s, Value target) {
  return s.g.typed_op("Reshape", {s[0], target}, {}, {s.node.output().type()}).output();
}

// Without allowzero, a size of 0 means the size that the input has on that axis.
Values reshape_with_zeros(const Site& s) {
  if (s[1].as_dims() && s[0].type().has_shape) {
    Shape target = *s[1].as_dims();
    std::vector<Dim*> misread;
    for (int64_t axis = 0; axis < std::ssize(target); ++axis) {
      const bool is_copied = axis < s[0].rank() && target[axis] == s[0].dim(axis);
      if (!is_copied && !provably_different(target[axis], 0)) misread.push_back(&target[axis]);
    }
    if (misread.empty()) return {plain_reshape(s, s[1])};
    const auto is_positive = [](const Dim& size) { return provably_less(0, size); };
    if (std::ranges::count_if(target, is_positive) + 1 == std::ssize(target)) {
      *misread.front() = -1;
      return {plain_reshape(s, s.g.dims(target))};
    }
    // An empty input is worth no branch at each Reshape, but an empty slice or selection is common.
    const auto may_matter = [&](const Dim* size) { return s.may_be_zero(*size); };
    if (std::ranges::none_of(misread, may_matter)) return {plain_reshape(s, s[1])};
  }
  const Attributes zero{{"value", Tensor::from_integers(s[0].dtype(), {1}, {0})}};
  const auto empty = [&] {
    return s.g.typed_op("ConstantOfShape", {s[1]}, zero, {s.node.output().type()}).outputs();
  };
  return s.g.branch(s[1].reduce("ReduceProd", {0}) == 0, empty,
                    [&] { return Values{plain_reshape(s, s[1])}; });
}

Values split(const Site& s) {
  const int64_t axis = s.node.axis("axis", 0);
  const Dim share = ceil_div(s[0].dim(axis), std::ssize(s.node.outputs()));
  const Shape sizes = s.has(1) ? s.g.read_dims(s[1]) : Shape(s.node.outputs().size(), share);
  Values parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(slice(s.g, s[0], axis, start, start + size));
    start = start + size;
  }
  return parts;
}

Values pad(const Site& s) {
  const int64_t rank = s[0].rank();
  if (rank == 0) return {s[0]};
  const std::optional<Ints> axes = s.has(3) ? constant_integers(s[3]) : all_axes(rank);
  if (!axes) return {};
  const Shape given = s.g.read_dims(s[1]);
  Shape pads(2 * rank, 0);
  for (size_t i = 0; i < axes->size(); ++i) {
    pads[normalize_axis((*axes)[i], rank)] = given.at(i);
    pads[normalize_axis((*axes)[i], rank) + rank] = given.at(i + axes->size());
  }
  if (s.attributes.text("mode", "") != "wrap") return s.again({s[0], s.g.dims(pads), s[2]});
  Expr x = s[0];
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim& before = pads[axis];
    const Dim& after = pads[rank + axis];
    if (before == 0 && after == 0) continue;
    const Dim kept = x.dim(axis) + min(before, 0) + min(after, 0);
    const Expr place = s.counting(x.dim(axis) + before + after) - max(before, 0);
    x = x.gather(axis, modulo(place, kept) + max(-before, 0));
  }
  return {x};
}

// ONNX Runtime pads no scalar, and wraps around only once.
bool is_awkward_pad(const Site& s) {
  if (!s[0].type().has_shape) return false;
  if (s[0].rank() == 0) return true;
  if (s.attributes.text("mode", "") != "wrap") return false;
  if (s.has(3) || !s[1].as_dims()) return true;
  for (int64_t i = 0; i < 2 * s[0].rank(); ++i) {
    if (provably_less(s[0].dim(i % s[0].rank()), s[1].as_dims()->at(i))) return true;
  }
  return false;
}

// The diagonal that each element of the last two axes lies on.
Expr diagonal_numbers(const Expr& x) { return x.positions(-1) - x.positions(-2); }

Values triangle(const Site& s) {
  Expr offset = diagonal_numbers(s[0]);
  if (s.has(1)) offset = offset - s[1];
  const Expr is_outside = s.attributes.integer("upper", 1) != 0 ? offset < 0 : offset > 0;
  return {where(is_outside, 0, s[0])};
}

Values depth_to_space(const Site& s) {
  const Shape& from = s[0].shape();
  const Shape& to = s.node.output().shape();
  const int64_t block = s.attributes.integer("blocksize");
  const auto permuted = [&](const Shape& blocks, const Ints& axes) {
    return Values{s[0].reshape(blocks).permute(axes).reshape(to)};
  };
  if (s.node.is("SpaceToDepth")) {
    return permuted({from[0], from[1], to[2], block, to[3], block}, {0, 3, 5, 1, 2, 4});
  }
  if (s.attributes.text("mode", "DCR") == "DCR") {
    return permuted({from[0], block, block, to[1], from[2], from[3]}, {0, 3, 4, 1, 5, 2});
  }
  return permuted({from[0], to[1], block, block, from[2], from[3]}, {0, 1, 4, 2, 5, 3});
}

Values gather_tuples(const Site& s) {
  const Shape column = with_size(s[1].shape(), -1, 1);
  Values parts;
  for (int64_t axis = 0; axis < s.attributes.integer("batch_dims"); ++axis) {
    parts.push_back(s[1].positions(axis).expand(column));
  }
  parts.push_back(s[1]);
  return s.again({s[0], concat(s.g, parts, -1)}, {});
}

// ONNX Runtime has OneHot for only a few combinations of types.
Values one_hot(const Site& s) {
  const int64_t rank = s[0].rank() + 1;
  const int64_t axis = normalize_axis(s.attributes.integer("axis", -1), rank);
  const Dim depth = s.g.read_dims(s[1].to(DType::Int64)).at(0);
  const Expr index = s[0].to(DType::Int64).unsqueeze({axis});
  const Expr is_hot = where(index < 0, index + depth, index) == s.counting(depth).along(axis, rank);
  return {where(is_hot, s[2].select(0, 1), s[2].select(0, 0))};
}

Values non_zero(const Site& s) {
  if (s[0].rank() > 0) return s.again({s[0].to(DType::Bool)});
  return {slice(s.g, s.again({s[0].unsqueeze({0})})[0], 0, 0, 0)};
}

bool has_scalar_input(const Site& s) { return has_rank(s[0], 0); }

// ONNX Runtime takes an Expand to a constant size of 0 for a step that changes nothing.
bool expands_to_nothing(const Site& s) {
  const std::optional<Shape>& target = s[1].as_dims();
  return target && s.node.output().type().has_shape && std::ranges::count(*target, Dim(0)) > 0;
}

Values expand_to_nothing(const Site& s) {
  if (!expands_to_nothing(s)) return {};
  return {full(s.g, s.node.output().shape(), 0, s[0].dtype())};
}

Values constant_of_shape(const Site& s) {
  const Tensor value =
      Tensor::from_reals(DType::Float32, {1}, s.attributes.tensor("value").reals());
  return {cast(s.g, s.again({s[0]}, {{"value", value}})[0], s.node.output().dtype())};
}

// ONNX Runtime has EyeLike for few types.
Values eye_like(const Site& s) {
  return {(diagonal_numbers(s[0]) == s.attributes.integer("k", 0)).to(s.node.output().dtype())};
}

}  // namespace

void add_layout(Compositions& all) {
  all["ConstantOfShape"] = {constant_of_shape};
  all["DepthToSpace"] = all["SpaceToDepth"] = {depth_to_space};
  all["Expand"] = {expand_to_nothing, expands_to_nothing};
  all["EyeLike"] = {eye_like, always};
  all["GatherND"] = {gather_tuples};
  all["Identity"] = {[](const Site& s) -> Values { return {s[0]}; }};
  all["NonZero"] = {non_zero, has_scalar_input};
  all["OneHot"] = {one_hot, always};
  all["Pad"] = {pad, is_awkward_pad};
  all["Reshape"] = {reshape_with_zeros};
  // OpenCV keeps the sizes of its first run, and tract takes none that are computed.
  all["Split"] = {split, [](const Site& s) {
                    return s.has(1) && !s[1].constant() && s[1].as_dims() && s[0].type().has_shape;
                  }};
  all["Trilu"] = {triangle};
}

}  // namespace symport::legal
