// Writing to the elements that an index or a mask names.
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/aten/tensor/writes.h"

namespace symport::tensor_ops {
namespace {

Update update_of(const Call& call, Combine fallback) {
  if (!call.has("reduce")) return {fallback};
  const bool include_self = !call.has("include_self") || call.flag("include_self");
  return {combine_named(call.text("reduce")), include_self};
}

Symbolic scatter(Combine fallback) {
  return [fallback](Builder& g, const Call& call) -> Operand {
    const Value self = call.tensor("self");
    const Value index = raise_rank(g, call.tensor("index"), 1);
    if (product(index.shape()) == 0) return self;
    Value source = call.tensor(call.has("src") ? "src" : "value", self.dtype());
    source = source.rank() == 0 ? filled(g, index.shape(), source) : crop(g, source, index.shape());
    const Value written = scatter_elements(g, raise_rank(g, self, 1), call.axis("dim", self), index,
                                           source, update_of(call, fallback));
    return regroup(g, written, self.shape());
  };
}

Symbolic scatter_by_slice(Combine fallback) {
  return [fallback](Builder& g, const Call& call) -> Operand {
    const Value self = call.tensor("self");
    const Value slices = raise_rank(g, call.tensor("source", self.dtype()), 1);
    const Value source = scaled({g, slices}, call, "alpha");
    const Value index = raise_rank(g, call.tensor("index"), 1);
    const Value written = scatter_slices(g, raise_rank(g, self, 1), call.axis("dim", self), index,
                                         source, update_of(call, fallback));
    return regroup(g, written, self.shape());
  };
}

Operand index_fill(Builder& g, const Call& call) {
  const Value self = raise_rank(g, call.tensor("self"), 1);
  const int64_t axis = call.axis("dim", self);
  const Value index = raise_rank(g, call.tensor("index"), 1);
  const Value marks = scatter_elements(g, full(g, {self.dim(axis)}, 0, DType::Bool), 0, index,
                                       full(g, index.shape(), 1, DType::Bool));
  const Value value = call.tensor("value", self.dtype());
  const Value written = g.op("Where", {align_at(g, marks, axis, self.rank()), value, self});
  return regroup(g, written, shape_of(call["self"]));
}

Operand put(Builder& g, const Call& call) {
  const Update update{call.flag("accumulate") ? Combine::Sum : Combine::Replace};
  return scatter_flat(g, call.to_tensor(call.at(0)), call.to_tensor(call.at(1)),
                      call.to_tensor(call.at(2)), update);
}

Value fill_in_order(Builder& g, Value self, Value mask, Value source) {
  const Shape shape = broadcast(self.shape(), mask.shape());
  const Value offsets = true_offsets(g, expand(g, mask, shape));
  return scatter_flat(g, expand(g, self, shape), offsets,
                      crop(g, flatten(g, source), offsets.shape()));
}

Operand masked_scatter(Builder& g, const Call& call) {
  return fill_in_order(g, call.tensor("self"), call.tensor("mask"), call.tensor("source"));
}

Operand masked_select_backward(Builder& g, const Call& call) {
  const Value gradient = call.tensor("grad");
  const Value zeros = full(g, shape_of(call["input"]), 0, gradient.dtype());
  return fill_in_order(g, zeros, call.tensor("mask"), gradient);
}

Operand gather_backward(Builder& g, const Call& call) {
  const Value gradient = raise_rank(g, call.tensor("grad"), 1);
  const Shape shape = shape_of(call["self"]);
  const Value zeros = raise_rank(g, full(g, shape, 0, gradient.dtype()), 1);
  const Value index = raise_rank(g, call.tensor("index"), 1);
  return regroup(
      g, scatter_elements(g, zeros, call.axis("dim", zeros), index, gradient, {Combine::Sum}),
      shape);
}

Operand index_select_backward(Builder& g, const Call& call) {
  const Value gradient = call.tensor("grad");
  if (gradient.rank() == 0) return gradient;
  const Value zeros = full(g, call.sizes("self_sizes"), 0, gradient.dtype());
  const Value index = raise_rank(g, call.tensor("index"), 1);
  return scatter_slices(g, zeros, call.axis("dim", zeros), index, gradient, {Combine::Sum});
}

// The gradient of max, topk and their kin along an axis.
Operand selection_backward(Builder& g, const Call& call) {
  const Value gradient = call.tensor("grad");
  const Value zeros = full(g, call.sizes("sizes"), 0, gradient.dtype());
  if (zeros.rank() == 0) return gradient;
  const int64_t axis = call.axis("dim", zeros);
  const Ints dropped = call.flag("keepdim") ? Ints{} : Ints{axis};
  return scatter_elements(g, zeros, axis, unsqueeze(g, call.tensor("indices"), dropped),
                          unsqueeze(g, gradient, dropped));
}

}  // namespace

void register_scatters(Registry& registry) {
  add_all(registry, {"scatter", "scatter_reduce"}, scatter(Combine::Replace));
  add_all(registry, {"scatter_add"}, scatter(Combine::Sum));
  add_all(registry, {"index_copy", "index_reduce"}, scatter_by_slice(Combine::Replace));
  add_all(registry, {"index_add"}, scatter_by_slice(Combine::Sum));
  add_all(registry, {"index_fill"}, index_fill);
  add_all(registry, {"put"}, put);
  add_all(registry, {"masked_scatter"}, masked_scatter);
  add_all(registry, {"masked_select_backward"}, masked_select_backward);
  add_all(registry, {"gather_backward"}, gather_backward);
  add_all(registry, {"index_select_backward"}, index_select_backward);
  add_all(registry, {"value_selecting_reduction_backward"}, selection_backward);
  registry.add("symport::put_at", put);
}

}  // namespace symport::tensor_ops
