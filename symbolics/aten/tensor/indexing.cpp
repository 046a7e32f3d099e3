// NumPy's advanced indexing: x[i, :, mask], and assignment to it.
#include <algorithm>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/aten/tensor/writes.h"

namespace symport::tensor_ops {
namespace {

bool is_mask(Value index) { return index.dtype() == DType::Bool || index.dtype() == DType::UInt8; }

// The index tensors that are given, each with the first axis that it indexes.
struct Subscript {
  Value self;
  Ints axes;
  Values indices;

  // A mask with no axes indexes a new axis of size 1, so `self` may gain some.
  static Subscript of(Builder& g, const Call& call) {
    Subscript subscript{call.tensor("self"), {}, {}};
    int64_t axis = 0;
    for (Value index : call.tensors("indices")) {
      if (index && is_mask(index) && index.rank() == 0) {
        subscript.self = unsqueeze(g, subscript.self, {axis});
        index = raise_rank(g, index, 1);
      }
      if (index) {
        subscript.axes.push_back(axis);
        subscript.indices.push_back(index);
      }
      axis += index && is_mask(index) ? index.rank() : 1;
    }
    return subscript;
  }

  bool is_one_mask() const { return indices.size() == 1 && is_mask(indices.front()); }

  // One int64 index for each indexed axis. A mask alone indexes its axes as one.
  Subscript without_masks(Builder& g) const {
    if (is_one_mask()) {
      const int64_t last = axes.front() + indices.front().rank();
      return {merge_axes(g, self, axes.front(), last), axes, {true_offsets(g, indices.front())}};
    }
    Subscript plain{self, {}, {}};
    for (size_t i = 0; i < indices.size(); ++i) {
      const Value index = indices[i];
      for (int64_t k = 0; k < (is_mask(index) ? index.rank() : 1); ++k) {
        plain.axes.push_back(axes[i] + k);
        plain.indices.push_back(is_mask(index) ? select(g, true_places(g, index), 0, k)
                                               : cast(g, index, DType::Int64));
      }
    }
    return plain;
  }

  Shape index_shape() const {
    Shape shape;
    for (const Value index : indices) shape = broadcast(shape, index.shape());
    return shape;
  }

  // The indices' axes take the place of the axes they index if those are adjacent, or else lead.
  int64_t result_axis() const {
    return axes.back() - axes.front() + 1 == std::ssize(axes) ? axes.front() : 0;
  }

  Shape result_shape() const {
    Shape kept = self.shape();
    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) kept.erase(kept.begin() + *axis);
    return splice(kept, result_axis(), result_axis(), index_shape());
  }

  // The permutation of the result that puts the indices' axes first.
  Ints result_order() const {
    Ints own = all_axes(std::ssize(index_shape()));
    for (int64_t& axis : own) axis += result_axis();
    return axes_first(own, std::ssize(result_shape()));
  }

  // For GatherND and ScatterND.
  Value coordinates(Builder& g) const {
    Values spread = indices;
    for (Value& index : spread) index = expand(g, index, index_shape());
    return stack(g, spread, -1);
  }

  // Into the indexed axes, taken as one.
  Value offsets(Builder& g) const {
    if (indices.size() == 1) return indices.front();
    Value total;
    for (size_t i = 0; i < indices.size(); ++i) {
      const Dim& size = self.dim(axes[i]);
      const Expr index(g, indices[i]);
      const Expr place = where(index < 0, index + size, index);
      total = total ? index.with(total) * size + place : place;
    }
    return total;
  }
};

// The value that x is a reshaped copy of.
Value before_reshapes(Value x) {
  while (const Node* node = x.producer()) {
    const bool adds_zero = node->is("Add") && Operand(node->input(1)).constant() == 0;
    if (!adds_zero && !node->is("Unsqueeze") && !node->is("Reshape") && !node->is("Identity"))
      break;
    x = node->input(0);
  }
  return x;
}

// Whether the elements are 0, 1, ..., size - 1.
bool counts_up_to(Value index, const Dim& size) {
  if (product(index.shape()) != size) return false;
  if (index.constant()) {
    return index.name().empty() && index.constant()->integers() == all_axes(size.constant_term());
  }
  const Node* range = index.producer("Range");
  return range && range->input(0).as_dims() == Shape{0} && range->input(2).as_dims() == Shape{1};
}

// Whether each index varies along one axis at most, in order, as those of numpy.ix_ do.
bool is_outer_product(const Subscript& subscript) {
  if (subscript.result_axis() != subscript.axes.front() ||
      subscript.axes.back() - subscript.axes.front() >= std::ssize(subscript.axes)) {
    return false;
  }
  int64_t previous = INT64_MIN;
  for (const Value index : subscript.indices) {
    int varying = 0;
    for (int64_t axis = -index.rank(); axis < 0; ++axis) {
      if (index.dim(axis) == 1) continue;
      if (axis <= previous || ++varying > 1) return false;
      previous = axis;
    }
  }
  return true;
}

Value read_axis_by_axis(Builder& g, const Subscript& subscript) {
  Value x = subscript.self;
  for (size_t i = 0; i < subscript.axes.size(); ++i) {
    const int64_t axis = subscript.axes[i];
    const Value index = before_reshapes(subscript.indices[i]);
    if (counts_up_to(index, x.dim(axis))) continue;
    x = g.op("Gather", {x, flatten(g, index)}, {{"axis", axis}});
  }
  return regroup(g, x, subscript.result_shape());
}

Value read(Builder& g, const Subscript& given) {
  if (given.indices.empty()) return given.self;
  const Subscript subscript = given.without_masks(g);
  const auto& [self, axes, indices] = subscript;
  if (axes.size() == 1 && !counts_up_to(before_reshapes(indices[0]), self.dim(axes[0]))) {
    return g.op("Gather", {self, indices.front()}, {{"axis", axes.front()}});
  }
  if (axes.size() == 1 || is_outer_product(subscript)) return read_axis_by_axis(g, subscript);
  const Value leading = transpose(g, self, axes_first(axes, self.rank()));
  const Value picked = g.op("GatherND", {leading, subscript.coordinates(g)});
  return transpose(g, picked, inverse_permutation(subscript.result_order()));
}

// Nothing unless every place that the mask picks gets the same values.
Value write_under_mask(Builder& g, const Subscript& subscript, Value values) {
  const auto& [self, axes, indices] = subscript;
  const int64_t trailing = self.rank() - axes.front() - indices.front().rank();
  const int64_t leading = std::max<int64_t>(values.rank() - trailing, 0);
  if (product({values.shape().begin(), values.shape().begin() + leading}) != 1) return {};
  const Value mask = align_at(g, cast(g, indices.front(), DType::Bool), axes.front(), self.rank());
  const Value chosen = g.op("Where", {mask, squeeze(g, values, all_axes(leading)), self});
  return g.with_shape(chosen, self.shape());
}

Value write(Builder& g, const Subscript& given, Value values, bool accumulate) {
  if (given.indices.empty()) unsupported("an assignment with no index");
  if (given.is_one_mask() && !accumulate) {
    if (const Value written = write_under_mask(g, given, values)) return written;
  }
  const Subscript subscript = given.without_masks(g);
  const auto& [self, axes, indices] = subscript;
  const Update update{accumulate ? Combine::Sum : Combine::Replace};
  const auto index_rank = std::ssize(subscript.index_shape());
  values = broadcast_value(g, values, subscript.result_shape());
  if (axes.size() == 1) {
    const Value slices = merge_axes(g, values, axes.front(), axes.front() + index_rank);
    return scatter_slices(g, self, axes.front(), flatten(g, indices.front()), slices, update);
  }
  const Ints order = axes_first(axes, self.rank());
  const Value leading = transpose(g, self, order);
  values = transpose(g, values, subscript.result_order());
  const Value written = accumulate ? scatter_slices(g, merge_axes(g, leading, 0, std::ssize(axes)),
                                                    0, flatten(g, subscript.offsets(g)),
                                                    merge_axes(g, values, 0, index_rank), update)
                                   : g.op("ScatterND", {leading, subscript.coordinates(g), values});
  return transpose(g, regroup(g, written, leading.shape()), inverse_permutation(order));
}

Operand index(Builder& g, const Call& call) { return read(g, Subscript::of(g, call)); }

Operand index_put(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Value values = call.tensor("values", self.dtype());
  const Value written = write(g, Subscript::of(g, call), values, call.flag("accumulate"));
  return regroup(g, written, self.shape());
}

// Where the mask is false, an index may be out of range.
Subscript clamped_subscript(Builder& g, const Call& call) {
  Subscript subscript = Subscript::of(g, call).without_masks(g);
  for (size_t i = 0; i < subscript.axes.size(); ++i) {
    const Dim size = subscript.self.dim(subscript.axes[i]);
    subscript.indices[i] = g.op("Clip", {subscript.indices[i], g.dim(-size), g.dim(size - 1)});
  }
  return subscript;
}

Operand masked_index(Builder& g, const Call& call) {
  const Subscript subscript = clamped_subscript(g, call);
  const Value fill = call.tensor("fill", subscript.self.dtype());
  if (product(subscript.self.shape()) == 0) return filled(g, subscript.result_shape(), fill);
  return g.op("Where", {call.tensor("mask"), read(g, subscript), fill});
}

Operand masked_index_add(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  if (product(self.shape()) == 0) return self;
  const Value values = g.op(
      "Where", {call.tensor("mask"), call.tensor("values", self.dtype()), scalar_like(g, 0, self)});
  return write(g, clamped_subscript(g, call), values, true);
}

}  // namespace

void register_indexing(Registry& registry) {
  add_all(registry, {"index.Tensor", "index.Tensor_hacked_twin", "_unsafe_index"}, index);
  add_all(registry, {"index_put", "_index_put_impl", "_unsafe_index_put"}, index_put);
  add_all(registry, {"_unsafe_masked_index"}, masked_index);
  add_all(registry, {"_unsafe_masked_index_put_accumulate"}, masked_index_add);
}

}  // namespace symport::tensor_ops
