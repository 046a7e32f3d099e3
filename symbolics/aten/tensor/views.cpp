// Operators that regroup, reorder or broadcast axes.
#include <algorithm>
#include <numeric>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {
namespace {

// The size that -1 stands for. Common factors cancel first, which keeps the expression short.
Dim missing_size(Shape whole, const Shape& given) {
  Dim divisor = 1;
  for (const Dim& size : given) {
    const auto same = std::ranges::find(whole, size);
    if (same != whole.end()) {
      whole.erase(same);
    } else {
      divisor = divisor * size;
    }
  }
  return floor_div(product(whole), divisor);
}

bool is_read_from_data(const Dim& size) {
  return !provably_nonnegative(size) &&
         size.any_symbol([](const Symbol& symbol) { return symbol.may_be_negative; });
}

// Replaces the axes [first, last) by `sizes`, of which one may be -1.
Value reshape_axes(Builder& g, Value x, int64_t first, int64_t last, Shape sizes) {
  const Shape& shape = x.shape();
  const Shape replaced(shape.begin() + first, shape.begin() + last);
  const auto open = std::ranges::find(sizes, Dim(-1));
  if (open != sizes.end()) {
    *open = 1;
    Shape given = sizes;
    given.erase(given.begin() + (open - sizes.begin()));
    *open = missing_size(replaced, given);
  } else if (std::ranges::any_of(sizes, is_read_from_data)) {
    // Such a size may turn out to be -1.
    Shape found = sizes;
    for (Dim& size : found) size = is_read_from_data(size) ? g.model().dims.fresh() : size;
    const Value target = g.dims(splice(shape, first, last, sizes));
    const Type type{x.dtype(), splice(shape, first, last, found)};
    return g.typed_op("Reshape", {x, target}, {{"allowzero", 1}}, {type}).output();
  }
  return regroup(g, x, splice(shape, first, last, sizes));
}

Operand view(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  return reshape_axes(g, self, 0, self.rank(), call.sizes(call.has("size") ? "size" : "shape"));
}

Operand view_as(Builder& g, const Call& call) {
  return regroup(g, call.tensor("self"), shape_of(call["other"]));
}

Operand ravel(Builder& g, const Call& call) { return flatten(g, call.tensor("self")); }

Operand flatten_axes(Builder& g, const Call& call) {
  const Value self = raise_rank(g, call.tensor("self"), 1);
  return merge_axes(g, self, call.axis("start_dim", self), call.axis("end_dim", self) + 1);
}

Operand unflatten(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const int64_t axis = call.axis("dim", self);
  return reshape_axes(g, self, axis, axis + 1, call.sizes("sizes"));
}

Operand squeeze_units(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  if (self.rank() == 0) return self;
  Ints axes = call.has("dim") ? call.axes("dim", self) : all_axes(self.rank());
  std::erase_if(axes, [&](int64_t axis) { return !call.decide_equal(self.dim(axis), 1); });
  std::ranges::sort(axes);
  return squeeze(g, self, axes);
}

Operand add_unit(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  return unsqueeze(g, self, {call.axis("dim", self.rank() + 1)});
}

Operand permute(Builder& g, const Call& call) {
  return transpose(g, call.tensor("self"), call.integers("dims"));
}

Operand swap(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  if (self.rank() == 0) return self;
  return swap_axes(g, self, call.fix(call.to_dim(call.at(1))), call.fix(call.to_dim(call.at(2))));
}

Operand swap_last_two(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  return self.rank() < 2 ? self : swap_axes(g, self, -2, -1);
}

Operand reverse_axes(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Ints axes = all_axes(self.rank());
  return transpose(g, self, {axes.rbegin(), axes.rend()});
}

Operand movedim(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  if (self.rank() == 0) return self;
  const Ints sources = axes_first(call.axes("source", self), self.rank());
  const Ints destinations = axes_first(call.axes("destination", self), self.rank());
  Ints permutation(self.rank());
  for (int64_t i = 0; i < self.rank(); ++i) permutation.at(destinations.at(i)) = sources.at(i);
  return transpose(g, self, permutation);
}

// Axes of size 1 are cheaper to add than to expand to.
Value expand_to(Builder& g, Value x, const Shape& shape) {
  const Shape units(std::max<int64_t>(std::ssize(shape) - x.rank(), 0), 1);
  if (splice(x.shape(), 0, 0, units) == shape) return raise_rank(g, x, std::ssize(shape));
  return expand(g, x, shape);
}

Operand expand_sizes(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  Shape shape = call.sizes("size");
  for (int64_t back = 1; back <= std::min(self.rank(), std::ssize(shape)); ++back) {
    Dim& size = shape[shape.size() - back];
    if (size == -1 || provably_different(self.dim(-back), 1)) size = self.dim(-back);
  }
  return expand_to(g, self, shape);
}

Operand expand_as(Builder& g, const Call& call) {
  return expand_to(g, call.tensor("self"), shape_of(call["other"]));
}

Operand broadcast_tensors(Builder& g, const Call& call) {
  Values tensors = call.tensors("tensors");
  Shape shape;
  for (const Value tensor : tensors) shape = broadcast(shape, tensor.shape());
  for (Value& tensor : tensors) tensor = expand_to(g, tensor, shape);
  return tensors;
}

}  // namespace

void register_views(Registry& registry) {
  add_all(registry,
          {"view", "view_copy", "_unsafe_view", "reshape", "_reshape_copy", "_reshape_alias",
           "_reshape_alias_copy"},
          view);
  add_all(registry, {"view_as", "reshape_as"}, view_as);
  add_all(registry, {"ravel"}, ravel);
  add_all(registry, {"flatten"}, flatten_axes);
  add_all(registry, {"unflatten"}, unflatten);
  add_all(registry, {"squeeze", "squeeze_copy"}, squeeze_units);
  add_all(registry, {"unsqueeze", "unsqueeze_copy"}, add_unit);
  add_all(registry, {"permute", "permute_copy"}, permute);
  add_all(registry, {"transpose", "transpose_copy", "swapaxes", "swapdims"}, swap);
  add_all(registry, {"t", "t_copy", "mT", "mH", "matrix_H", "adjoint"}, swap_last_two);
  add_all(registry, {"numpy_T"}, reverse_axes);
  add_all(registry, {"movedim", "moveaxis"}, movedim);
  add_all(registry, {"expand", "expand_copy", "broadcast_to"}, expand_sizes);
  add_all(registry, {"expand_as"}, expand_as);
  add_all(registry, {"broadcast_tensors"}, broadcast_tensors);
}

}  // namespace symport::tensor_ops
