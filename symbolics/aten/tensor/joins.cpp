// Operators that put tensors side by side, or a tensor beside itself.
#include <algorithm>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/aten/tensor/sequences.h"

namespace symport::tensor_ops {
namespace {

Values promoted_tensors(Builder& g, const Call& call) {
  Values parts = call.tensors("tensors");
  if (parts.empty()) fail("there are no tensors to join");
  DType dtype = DType::Undefined;
  for (const Value part : parts) dtype = promote_types(dtype, part.dtype());
  for (Value& part : parts) part = cast(g, part, dtype);
  return parts;
}

Value join_nonempty(Builder& g, Values parts, int64_t axis) {
  // An empty tensor of one axis may stand among tensors of any rank.
  const Value widest = std::ranges::max(parts, {}, &Value::rank);
  std::erase_if(parts, [&](Value part) { return part.rank() < widest.rank(); });
  std::erase_if(parts, [&](Value part) { return part.dim(part.rank() == 1 ? 0 : axis) == 0; });
  return parts.empty() ? widest : concat(g, parts, axis);
}

Value join_sequence(Builder& g, const Operand& list, int64_t axis, bool new_axis) {
  if (const Value stacked = stacked_items(g, list)) {
    axis = normalize_axis(axis, stacked.rank() - (new_axis ? 0 : 1));
    const Value moved = move_axis(g, stacked, 0, axis);
    return new_axis ? moved : merge_axes(g, moved, axis, axis + 2);
  }
  const Node* split = list.value().producer("SplitToSequence");
  if (split && !new_axis && split->axis("axis", 0) == normalize_axis(axis, split->input(0).rank()))
    return split->input(0);
  return g.op("ConcatFromSequence", {list.value()}, {{"axis", axis}, {"new_axis", new_axis}});
}

Operand cat(Builder& g, const Call& call) {
  if (call["tensors"].is(Kind::Sequence))
    return join_sequence(g, call["tensors"], call.integer("dim"), false);
  return join_nonempty(g, promoted_tensors(g, call), call.integer("dim"));
}

Operand stack_tensors(Builder& g, const Call& call) {
  if (call["tensors"].is(Kind::Sequence))
    return join_sequence(g, call["tensors"], call.integer("dim"), true);
  return stack(g, promoted_tensors(g, call), call.integer("dim"));
}

// NumPy puts a vector's axis in the middle of three.
Value at_least(Builder& g, Value x, int64_t rank) {
  return align_at(g, raise_rank(g, x, std::min<int64_t>(rank, 2)), 0, rank);
}

Symbolic at_least_rank(int64_t rank) {
  return [rank](Builder& g, const Call& call) -> Operand {
    if (call.has("self")) return at_least(g, call.tensor("self"), rank);
    Values tensors = call.tensors("tensors");
    for (Value& tensor : tensors) tensor = at_least(g, tensor, rank);
    return tensors;
  };
}

Value join_at_rank(Builder& g, const Call& call, int64_t rank, int64_t axis) {
  if (const Operand& list = call["tensors"];
      list.is(Kind::Sequence) && list.value().rank() >= rank - 1)
    return join_sequence(g, list, axis, list.value().rank() < rank);
  Values parts = promoted_tensors(g, call);
  for (Value& part : parts) part = at_least(g, part, rank);
  return join_nonempty(g, parts, axis);
}

Operand hstack(Builder& g, const Call& call) {
  const Operand& list = call["tensors"];
  const Value item = list.is(Kind::Sequence) ? list.value() : call.tensors("tensors").at(0);
  return join_at_rank(g, call, 1, item.rank() <= 1 ? 0 : 1);
}

Operand vstack(Builder& g, const Call& call) { return join_at_rank(g, call, 2, 0); }

Operand dstack(Builder& g, const Call& call) { return join_at_rank(g, call, 3, 2); }

Operand column_stack(Builder& g, const Call& call) {
  Values parts = promoted_tensors(g, call);
  for (Value& part : parts) part = align_at(g, part, 0, 2);
  return join_nonempty(g, parts, 1);
}

Operand chunk_cat(Builder& g, const Call& call) {
  Values parts = promoted_tensors(g, call);
  const int64_t axis = call.axis("dim", parts.front());
  const Dim chunks = call.size("num_chunks");
  for (Value& part : parts) {
    const Dim length = ceil_div(part.dim(axis), chunks);
    const Shape padding = with_size(part.shape(), axis, length * chunks - part.dim(axis));
    const Dim inner = product({padding.begin() + axis + 1, padding.end()});
    part = join_nonempty(g, {part, full(g, padding, 0, part.dtype())}, axis);
    part = regroup(g, part, splice(padding, axis, part.rank(), {chunks, length * inner}));
  }
  return concat(g, parts, axis + 1);
}

Operand repeat(Builder& g, const Call& call) {
  Shape repeats = call.sizes(call.has("repeats") ? "repeats" : "dims");
  const Value self = raise_rank(g, call.tensor("self"), std::ssize(repeats));
  repeats.insert(repeats.begin(), self.rank() - repeats.size(), 1);
  Shape shape = self.shape();
  bool repeats_only_units = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    repeats_only_units = repeats_only_units && (shape[axis] == 1 || repeats[axis] == 1);
    shape[axis] = shape[axis] * repeats[axis];
  }
  if (repeats_only_units) return expand(g, self, shape);
  return g.with_shape(g.op("Tile", {self, g.dims(repeats)}), shape);
}

// Each i, counts[i] times: mark where each run starts, and count the marks so far.
Value run_numbers(Builder& g, const Call& call, Value counts) {
  counts = cast(g, counts, DType::Int64);
  const Dim total = call.has("output_size")
                        ? call.size("output_size")
                        : call.to_dim(reduce(g, "ReduceSum", counts, {0}, false));
  const Value runs = true_offsets(g, counts);
  const Value starts = g.op("CumSum", {counts, g.integer(0)}, {{"exclusive", 1}});
  const Value marks =
      g.op("ScatterElements", {filled(g, {total}, g.integer(0)), g.op("Gather", {starts, runs}),
                               filled(g, runs.shape(), g.integer(1))});
  return g.op("Gather", {runs, g.op("Sub", {g.op("CumSum", {marks, g.integer(0)}), g.integer(1)})});
}

Operand repeat_interleave(Builder& g, const Call& call) {
  if (!call.has("self")) {
    const Value counts = call.tensor("repeats");
    return cast(g, run_numbers(g, call, counts), counts.dtype());
  }
  const Value self = call.has("dim") ? call.tensor("self") : flatten(g, call.tensor("self"));
  const int64_t axis = call.has("dim") ? call.axis("dim", self) : 0;
  if (product(shape_of(call["repeats"])) != 1) {
    const Value counts = expand(g, call.tensor("repeats"), {self.dim(axis)});
    return g.op("Gather", {self, run_numbers(g, call, counts)}, {{"axis", axis}});
  }
  const Dim count = call.size("repeats");
  if (count == 1) return self;
  const Shape copies = splice(self.shape(), axis + 1, axis + 1, {count});
  return merge_axes(g, expand(g, unsqueeze(g, self, {axis + 1}), copies), axis, axis + 2);
}

}  // namespace

void register_joins(Registry& registry) {
  add_all(registry, {"cat", "concat", "concatenate"}, cat);
  add_all(registry, {"stack", "_stack"}, stack_tensors);
  add_all(registry, {"hstack"}, hstack);
  add_all(registry, {"vstack", "row_stack"}, vstack);
  add_all(registry, {"dstack"}, dstack);
  add_all(registry, {"column_stack"}, column_stack);
  add_all(registry, {"_chunk_cat"}, chunk_cat);
  add_all(registry, {"atleast_1d"}, at_least_rank(1));
  add_all(registry, {"atleast_2d"}, at_least_rank(2));
  add_all(registry, {"atleast_3d"}, at_least_rank(3));
  add_all(registry, {"repeat", "tile"}, repeat);
  add_all(registry, {"repeat_interleave"}, repeat_interleave);
}

}  // namespace symport::tensor_ops
