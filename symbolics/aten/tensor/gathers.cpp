// Reading the elements that an index or a mask names.
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {
namespace {

Operand index_select(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  if (self.rank() == 0) return self;
  const Value index = as_index(g, raise_rank(g, call.tensor("index"), 1));
  return g.op("Gather", {self, index}, {{"axis", call.axis("dim", self)}});
}

Value gather_elements(Builder& g, Value x, int64_t axis, Value index) {
  if (product(index.shape()) == 0) return full(g, index.shape(), 0, x.dtype());
  const Values inputs{raise_rank(g, x, 1), as_index(g, raise_rank(g, index, 1))};
  return regroup(g, g.op("GatherElements", inputs, {{"axis", axis}}), index.shape());
}

Operand gather(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  return gather_elements(g, self, call.axis("dim", self), call.tensor("index"));
}

Operand take(Builder& g, const Call& call) {
  return g.op("Gather", {flatten(g, call.tensor("self")), as_index(g, call.tensor("index"))});
}

Operand take_along_dim(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Value index = call.tensor("indices");
  if (!call.has("dim")) return g.op("Gather", {flatten(g, self), flatten(g, index)});
  if (self.rank() == 0) return self;
  const int64_t axis = call.axis("dim", self);
  const Shape outer =
      broadcast(with_size(self.shape(), axis, 1), with_size(index.shape(), axis, 1));
  const auto spread = [&](Value x) { return expand(g, x, with_size(outer, axis, x.dim(axis))); };
  return gather_elements(g, spread(self), axis, spread(index));
}

Operand masked_select(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Value mask = call.tensor("mask");
  const Shape shape = broadcast(self.shape(), mask.shape());
  return g.op("Gather",
              {flatten(g, expand(g, self, shape)), true_offsets(g, expand(g, mask, shape))});
}

Value nonzero_rows(Builder& g, Value x) {
  const Value rows = transpose(g, true_places(g, x), {1, 0});
  return x.rank() == 0 ? slice(g, rows, 1, 0, 0) : rows;
}

Operand nonzero(Builder& g, const Call& call) { return nonzero_rows(g, call.tensor("self")); }

Operand nonzero_by_axis(Builder& g, const Call& call) {
  const Value places = true_places(g, call.to_tensor(call.at(0)));
  Values axes;
  for (int64_t axis = 0; axis < places.dim(0).constant_term(); ++axis) {
    axes.push_back(select(g, places, 0, axis));
  }
  return axes;
}

Operand nonzero_static(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Shape shape{call.size("size"), self.rank()};
  const Value padding = filled(g, shape, call.tensor("fill_value", DType::Int64));
  if (product(shape) == 0) return padding;
  return crop(g, concat(g, {nonzero_rows(g, self), padding}, 0), shape);
}

Operand positions(Builder& g, const Call& call) {
  const Shape shape = shape_of(call.at(0));
  return regroup(g, progression(g, 0, product(shape)), shape);
}

}  // namespace

void register_gathers(Registry& registry) {
  add_all(registry, {"index_select"}, index_select);
  add_all(registry, {"gather"}, gather);
  add_all(registry, {"take"}, take);
  add_all(registry, {"take_along_dim"}, take_along_dim);
  add_all(registry, {"masked_select"}, masked_select);
  add_all(registry, {"nonzero", "argwhere"}, nonzero);
  add_all(registry, {"nonzero_numpy", "where."}, nonzero_by_axis);
  add_all(registry, {"nonzero_static"}, nonzero_static);
  registry.add("symport::positions", positions);
}

}  // namespace symport::tensor_ops
