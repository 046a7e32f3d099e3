// Rows of a table, alone or reduced over bags and segments.

#include "symbolics/aten/math/reduction.h"
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/aten/tensor/writes.h"

namespace symport::tensor_ops {
namespace {

Operand embedding(Builder& g, const Call& call) {
  return g.op("Gather", {call.tensor("weight"), as_index(g, call.tensor("indices"))});
}

Operand embedding_renorm(Builder& g, const Call& call) {
  const Expr table = argument(g, call, "self");
  const Value index = flatten(g, call.tensor("indices", DType::Int64));
  const Expr rows = table.gather(0, index);
  const Expr norms = math::vector_norm(rows, call.real("norm_type"), {{1}, true});
  const Expr limit = as_expr(g, call["max_norm"], table.dtype());
  const Expr limited = where(norms > limit, rows * (limit / (norms + 1e-7)), rows);
  return scatter_slices(g, table, 0, index, limited);
}

// How often each of 0, ..., count - 1 occurs along the last axis.
Value occurrences(Builder& g, Value index, const Dim& count) {
  const int64_t last = index.rank() - 1;
  return scatter_elements(g, full(g, with_size(index.shape(), last, count), 0, DType::Int64), last,
                          index, full(g, index.shape(), 1, DType::Int64), {Combine::Sum});
}

Operand embedding_backward(Builder& g, const Call& call) {
  if (call.flag("sparse")) unsupported("a sparse gradient");
  const Value gradient = call.to_tensor(call.at(0));
  const Value index = flatten(g, call.tensor("indices", DType::Int64));
  const Dim count = call.size("num_weights");
  Value rows = merge_axes(g, gradient, 0, gradient.rank() - 1);
  if (call.flag("scale_grad_by_freq")) {
    const Value uses = g.op("Gather", {occurrences(g, index, count), index});
    rows = g.op("Div", {rows, unsqueeze(g, cast(g, uses, rows.dtype()), {1})});
  }
  if (const Dim padding = call.size("padding_idx"); padding != -1) {
    const Value is_padding = unsqueeze(g, g.op("Equal", {index, g.dim(padding)}), {1});
    rows = g.op("Where", {is_padding, scalar_like(g, 0, rows), rows});
  }
  const Value zeros = full(g, {count, rows.dim(1)}, 0, rows.dtype());
  return scatter_slices(g, zeros, 0, index, rows, {Combine::Sum});
}

// For each of `count` places, the number of the last start that is at or before it.
Value bag_numbers(Builder& g, Value starts, const Dim& count) {
  const int64_t last = starts.rank() - 1;
  const Value marks =
      crop(g, occurrences(g, starts, count + 1), with_size(starts.shape(), last, count));
  return Expr(g, marks).running_sum(last) - 1;
}

Operand embedding_bag(Builder& g, const Call& call) {
  const Value table = call.tensor("weight");
  const Value index = flatten(g, call.tensor("indices", DType::Int64));
  const Value starts = call.tensor("offsets", DType::Int64);
  const Dim bags = starts.dim(0) - (call.flag("include_last_offset") ? 1 : 0);
  Value rows = g.op("Gather", {table, index});
  if (call.has("per_sample_weights")) {
    const Value weights = flatten(g, call.tensor("per_sample_weights"));
    rows = g.op("Mul", {rows, unsqueeze(g, weights, {1})});
  }
  // Padding, and whatever follows the last offset, goes to one more bag that is dropped.
  Value bag = bag_numbers(g, starts, index.dim(0));
  if (call.has("padding_idx")) {
    Dim padding = call.size("padding_idx");
    // The private forms take -1 for none.
    if (call.name() == "aten::embedding_bag") padding = wrap_index(padding, table.dim(0));
    bag = g.op("Where", {g.op("Equal", {index, g.dim(padding)}), g.dim(bags), bag});
  }
  const int64_t mode = call.integer("mode");
  const Combine combine = mode == 0 ? Combine::Sum : mode == 1 ? Combine::Mean : Combine::Max;
  const Value zeros = full(g, {bags + 1, table.dim(1)}, 0, table.dtype());
  const Value reduced = scatter_slices(g, zeros, 0, bag, rows, {combine, false});
  // The other results serve only the backward pass.
  return Operand::list({crop(g, reduced, {bags, table.dim(1)}), {}, {}, {}});
}

// Where each segment starts, and then where the last one ends.
Value segment_bounds(Builder& g, const Call& call, int64_t axis) {
  if (call.has("indices")) unsupported("segments given by 'indices'");
  if (call.has("offsets")) return call.tensor("offsets", DType::Int64);
  const Value lengths = call.tensor("lengths", DType::Int64);
  const Value zeros = full(g, with_size(lengths.shape(), axis, 1), 0, DType::Int64);
  return g.op("CumSum", {concat(g, {zeros, lengths}, axis), g.integer(axis)});
}

double neutral_element(Combine combine) {
  if (combine == Combine::Max) return -kInfinity;
  if (combine == Combine::Min) return kInfinity;
  return combine == Combine::Product ? 1 : 0;
}

Operand segment_reduce(Builder& g, const Call& call) {
  const Value data = call.tensor("data");
  const int64_t axis = call.axis("axis", data);
  const Combine combine = combine_named(call.text("reduce"));
  const Value bounds = segment_bounds(g, call, axis);
  const Value segment = align_at(g, bag_numbers(g, bounds, data.dim(axis)), 0, data.rank());
  const Value initial = call.has("initial") ? call.tensor("initial", data.dtype())
                                            : scalar_like(g, neutral_element(combine), data);
  // What lies outside the bounds goes to one more segment, which is dropped.
  const Value start = filled(g, with_size(data.shape(), axis, bounds.dim(axis)), initial);
  const Value all = scatter_elements(g, start, axis, expand(g, segment, data.shape()), data,
                                     {combine == Combine::Mean ? Combine::Sum : combine});
  const Value reduced = slice(g, all, axis, 0, -1);
  if (combine != Combine::Mean) return reduced;
  Value lengths = g.op("Sub", {slice(g, bounds, axis, 1, kToEnd), slice(g, bounds, axis, 0, -1)});
  if (call.has("initial")) lengths = g.op("Max", {lengths, g.integer(1)});
  return g.op("Div", {reduced, align_at(g, cast(g, lengths, data.dtype()), 0, data.rank())});
}

}  // namespace

void register_embeddings(Registry& registry) {
  add_all(registry, {"embedding"}, embedding);
  add_all(registry, {"segment_reduce"}, segment_reduce);
  add_all(registry, {"embedding_renorm"}, embedding_renorm);
  add_all(registry, {"embedding_backward", "embedding_dense_backward"}, embedding_backward);
  add_all(registry, {"embedding_bag", "_embedding_bag", "_embedding_bag_forward_only"},
          embedding_bag);
}

}  // namespace symport::tensor_ops
