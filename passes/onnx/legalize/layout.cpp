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
    // An empty input is worth no branch at each Reshape, but an empty selection is common.
    const auto is_often_zero = [](const Dim* size) {
      return *size == 0 ||
             size->any_symbol([](const Symbol& symbol) { return !symbol.from_input; });
    };
    if (std::ranges::none_of(misread, is_often_zero)) return {plain_reshape(s, s[1])};
  }
  const Attributes zero{{"value", Tensor::from_integers(s[0].dtype(), {1}, {0})}};
  const auto empty = [&] {
    return s.g.typed_op("ConstantOfShape", {s[1]}, zero, {s.node.output().type()}).outputs();
  };
  return s.g.branch(s[1].reduced("ReduceProd", {0}, false)("Equal", 0), empty,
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
  Formula x = s[0];
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Dim& before = pads[axis];
    const Dim& after = pads[rank + axis];
    if (before == 0 && after == 0) continue;
    const Dim kept = x.dim(axis) + min(before, 0) + min(after, 0);
    const Formula place = s.counting(x.dim(axis) + before + after) - max(before, 0);
    x = x.gathered(axis, place("Mod", kept) + max(-before, 0));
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

Values triangle(const Site& s) {
  Formula offset = s.counting(s[0].dim(-1)) - s.counting(s[0].dim(-2)).unsqueezed({1});
  if (s.has(1)) offset = offset - s[1];
  const Formula is_outside = s.attributes.integer("upper", 1) != 0 ? offset < 0 : offset > 0;
  return {is_outside.choose(s.number(0), s[0])};
}

Values depth_to_space(const Site& s) {
  const Shape& from = s[0].shape();
  const Shape& to = s.node.output().shape();
  const int64_t block = s.attributes.integer("blocksize");
  const auto permuted = [&](const Shape& blocks, const Ints& axes) {
    return Values{reshape(s.g, transpose(s.g, s[0].reshaped(blocks), axes), to)};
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
  Shape column = s[1].shape();
  column.back() = 1;
  Values parts;
  for (int64_t axis = 0; axis < s.attributes.integer("batch_dims"); ++axis) {
    parts.push_back(expand(s.g, along_axis(s.counting(s[1].dim(axis)), axis, s[1].rank()), column));
  }
  parts.push_back(s[1]);
  return s.again({s[0], concat(s.g, parts, -1)}, {});
}

// ONNX Runtime has OneHot for only a few combinations of types.
Values one_hot(const Site& s) {
  const int64_t rank = s[0].rank() + 1;
  const int64_t axis = normalize_axis(s.attributes.integer("axis", -1), rank);
  const Dim depth = s.g.read_dims(s[1].to(DType::Int64)).at(0);
  const Formula index = s[0].to(DType::Int64).unsqueezed({axis});
  const Formula is_hot =
      (index < 0).choose(index + depth, index)("Equal", along_axis(s.counting(depth), axis, rank));
  return {is_hot.choose(s[2].gathered(0, s.g.integer(1)), s[2].gathered(0, s.g.integer(0)))};
}

Values non_zero(const Site& s) {
  if (s[0].rank() > 0) return s.again({s[0].to(DType::Bool)});
  return {slice(s.g, s.again({s[0].unsqueezed({0})})[0], 0, 0, 0)};
}

bool has_scalar_input(const Site& s) { return has_rank(s[0], 0); }

Values constant_of_shape(const Site& s) {
  const Tensor value =
      Tensor::from_reals(DType::Float32, {1}, s.attributes.tensor("value").reals());
  return {cast(s.g, s.again({s[0]}, {{"value", value}})[0], s.node.output().dtype())};
}

// ONNX Runtime has EyeLike for few types.
Values eye_like(const Site& s) {
  const Formula offset = s.counting(s[0].dim(1)) - s.counting(s[0].dim(0)).unsqueezed({1});
  return {offset("Equal", Dim(s.attributes.integer("k", 0))).to(s.node.output().dtype())};
}

}  // namespace

Formula flipped(const Formula& x, int64_t axis) {
  Builder& g = x.builder();
  return x.with(g.with_shape(slice(g, x, axis, -1, -kToEnd, -1), x.shape()));
}

Formula padded(const Formula& x, int64_t axis, const Dim& before, const Dim& after, Value fill) {
  if (before == 0 && after == 0) return x;
  Shape pads(2 * x.rank(), 0);
  pads[axis] = before;
  pads[x.rank() + axis] = after;
  return x.with(x.builder().op("Pad", {x, x.builder().dims(pads), fill}));
}

Formula along_axis(const Formula& vector, int64_t axis, int64_t rank) {
  Ints others = all_axes(rank);
  others.erase(others.begin() + axis);
  return vector.unsqueezed(others);
}

void add_layout(Compositions& all) {
  all["ConstantOfShape"] = {constant_of_shape};
  all["DepthToSpace"] = all["SpaceToDepth"] = {depth_to_space};
  all["EyeLike"] = {eye_like, always};
  all["GatherND"] = {gather_tuples};
  all["Identity"] = {[](const Site& s) -> Values { return {s[0]}; }};
  all["NonZero"] = {non_zero, has_scalar_input};
  all["OneHot"] = {one_hot, always};
  all["Pad"] = {pad, is_awkward_pad};
  all["Reshape"] = {reshape_with_zeros};
  all["Split"] = {split};
  all["Trilu"] = {triangle};
}

}  // namespace symport::legal
