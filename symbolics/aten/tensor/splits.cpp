// Operators that cut a tensor into a list of pieces.
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {
namespace {

// How many pieces the program takes, if all it does with the list is to unpack it.
std::optional<int64_t> unpacked_count(const Call& call) {
  if (call.output_count() != 1) return call.output_count();
  const std::vector<Use>& uses = call.node().output().uses();
  if (uses.size() != 1 || !uses.front().node->is("prim::ListUnpack")) return std::nullopt;
  return uses.front().node->outputs().size();
}

// Nothing if the pieces must be a Sequence.
std::optional<int64_t> static_count(Builder& g, const Call& call, const Dim& count) {
  if (count.is_constant()) return count.constant();
  const std::optional<int64_t> unpacked = unpacked_count(call);
  if (!unpacked || !count.evaluate(g.model().dims.example())) return std::nullopt;
  return call.fix(count);
}

Values cut(Builder& g, Value x, int64_t axis, const Shape& sizes) {
  if (sizes.empty()) return {};
  if (sizes == Shape{x.dim(axis)}) return {x};
  return g.op("Split", {x, g.dims(sizes)}, {{"axis", axis}}, Outputs{sizes.size()});
}

// All pieces but the last have this size.
Operand cut_evenly(Builder& g, const Call& call, const Dim& size, const Dim& count) {
  const Value self = call.tensor("self");
  const int64_t axis = call.axis("dim", self);
  const Dim length = self.dim(axis);
  if (const std::optional<int64_t> pieces = static_count(g, call, count)) {
    Shape sizes(*pieces, size);
    sizes.back() = min(length - size * (*pieces - 1), size);
    return cut(g, self, axis, sizes);
  }
  const Value sizes = g.op("Min", {progression(g, length, count, -size), g.dim(size)});
  return g.op("SplitToSequence", {self, sizes}, {{"axis", axis}});
}

Operand split_with_sizes(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Shape sizes = call.sizes(call.has("split_sizes") ? "split_sizes" : "split_size");
  return cut(g, self, call.axis("dim", self), sizes);
}

Operand split(Builder& g, const Call& call) {
  if (call.at(1).is(Kind::List)) return split_with_sizes(g, call);
  const Dim length = call.tensor("self").dim(call.integer("dim"));
  const Dim size = call.size("split_size");
  return cut_evenly(g, call, size, size == 0 ? 1 : max(ceil_div(length, size), 1));
}

Operand chunk(Builder& g, const Call& call) {
  const Dim length = call.tensor("self").dim(call.integer("dim"));
  const Dim chunks = call.size("chunks");
  const Dim size = ceil_div(length, chunks);
  if (size * chunks == length) return cut_evenly(g, call, size, chunks);
  // There may be fewer chunks than were asked for, but not of an empty axis.
  const Dim is_empty = 1 - min(length, 1);
  return cut_evenly(g, call, size, ceil_div(length, max(size, 1)) + chunks * is_empty);
}

Operand unbind(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const int64_t axis = call.axis("dim", self);
  const std::optional<int64_t> count = static_count(g, call, self.dim(axis));
  if (!count) return g.op("SplitToSequence", {self}, {{"axis", axis}, {"keepdims", 0}});
  Values pieces;
  if (self.dim(axis).is_constant()) {
    for (int64_t i = 0; i < *count; ++i) pieces.push_back(select(g, self, axis, i));
    return pieces;
  }
  // Split raises at any other length, where Gather would drop the rest.
  for (const Value piece : cut(g, self, axis, Shape(*count, 1))) {
    pieces.push_back(squeeze(g, piece, {axis}));
  }
  return pieces;
}

// The second argument is a number of sections, or the places to cut at.
Operand split_along(Builder& g, const Call& call, int64_t axis) {
  const Value self = call.tensor("self");
  const Operand& how = call.at(1);
  if (!how.is(Kind::List) && shape_of(how).empty()) {
    const Dim sections = call.to_dim(how);
    // A number that is read from a tensor was that of the pieces that the program took.
    if (const auto taken = unpacked_count(call);
        taken && sections.symbol() && !sections.symbol()->from_input) {
      g.model().dims.set_example(*sections.symbol(), *taken);
    }
    const int64_t count = call.fix(sections);
    Shape sizes;
    for (int64_t i = count - 1; i >= 0; --i) sizes.push_back(floor_div(self.dim(axis) + i, count));
    return cut(g, self, axis, sizes);
  }
  Shape ends = call.sizes(call.node().signature->arguments.at(1));
  ends.emplace_back(kToEnd);
  Values pieces;
  for (size_t i = 0; i < ends.size(); ++i) {
    pieces.push_back(slice(g, self, axis, i == 0 ? 0 : ends[i - 1], ends[i]));
  }
  return pieces;
}

Operand tensor_split(Builder& g, const Call& call) {
  return split_along(g, call, call.axis("dim", call.tensor("self")));
}

Operand hsplit(Builder& g, const Call& call) {
  return split_along(g, call, call.tensor("self").rank() == 1 ? 0 : 1);
}

Operand vsplit(Builder& g, const Call& call) { return split_along(g, call, 0); }

Operand dsplit(Builder& g, const Call& call) { return split_along(g, call, 2); }

}  // namespace

void register_splits(Registry& registry) {
  add_all(registry, {"split", "split_copy", "unsafe_split"}, split);
  add_all(registry, {"split_with_sizes", "split_with_sizes_copy", "unsafe_split_with_sizes"},
          split_with_sizes);
  add_all(registry, {"chunk", "unsafe_chunk"}, chunk);
  add_all(registry, {"unbind", "unbind_copy"}, unbind);
  add_all(registry, {"tensor_split"}, tensor_split);
  add_all(registry, {"hsplit"}, hsplit);
  add_all(registry, {"vsplit"}, vsplit);
  add_all(registry, {"dsplit"}, dsplit);
}

}  // namespace symport::tensor_ops
