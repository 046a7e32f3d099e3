// Reading and writing a range of one axis.
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/aten/tensor/writes.h"

namespace symport::tensor_ops {
namespace {

struct Range {
  Dim start;
  Dim end;
  Dim step = 1;

  static Range of(const Call& call) {
    return {call.has("start") ? call.size("start") : 0, call.has("end") ? call.size("end") : kToEnd,
            call.size("step")};
  }

  // Whether the start is at or before the end, whatever the size of the axis.
  bool is_ordered() const {
    if (start == 0 || end == kToEnd) return true;
    const bool one_sign = provably_nonnegative(start) || provably_less(end, 0);
    return one_sign && provably_less_equal(start, end);
  }
};

Operand read_slice(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const int64_t axis = call.axis("dim", self);
  const auto [start, end, step] = Range::of(call);
  if (step.is_constant()) return slice(g, self, axis, start, end, step.constant_term());
  return g.op("Slice", {self, g.dims({start}), g.dims({end}), g.integers({axis}), g.dims({step})});
}

Operand read_index(Builder& g, const Call& call) {
  return select(g, call.tensor("self"), call.integer("dim"), call.size("index"));
}

Operand narrow(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const int64_t axis = call.axis("dim", self);
  const Dim start = wrap_index(call.size("start"), self.dim(axis));
  const Dim length = call.size("length");
  const Value part = slice(g, self, axis, start, start + length);
  return g.with_shape(part, with_size(self.shape(), axis, length));
}

Value write_range(Builder& g, Value self, int64_t axis, const Range& range, Value source) {
  source = cast(g, source, self.dtype());
  const Dim first = clamp_bound(range.start, self.dim(axis));
  if (range.step != 1) {
    const Value places = progression(g, first, source.dim(axis), range.step);
    return scatter_slices(g, self, axis, places, source);
  }
  Values parts;
  if (first != 0) parts.push_back(slice(g, self, axis, 0, range.start));
  parts.push_back(source);
  if (clamp_bound(range.end, self.dim(axis)) != self.dim(axis)) {
    const Dim rest = range.is_ordered() ? range.end : first + source.dim(axis);
    parts.push_back(slice(g, self, axis, rest, kToEnd));
  }
  return g.with_shape(concat(g, parts, axis), self.shape());
}

Value write_index(Builder& g, Value self, int64_t axis, const Dim& index, Value source) {
  source = cast(g, source, self.dtype());
  if (axis == 0) return g.op("ScatterND", {self, g.dims({index}), source});
  source = unsqueeze(g, source, {axis});
  if (!index.is_constant()) return scatter_slices(g, self, axis, g.dims({index}), source);
  return write_range(g, self, axis, {index, index == -1 ? kToEnd : index + 1}, source);
}

// A backward operator writes its gradient into zeros.
Value target_of(Builder& g, const Call& call, Value source) {
  if (call.has("self")) return call.tensor("self");
  return full(g, call.sizes("input_sizes"), 0, source.dtype());
}

Value source_of(const Call& call) { return call.tensor(call.has("src") ? "src" : "grad_output"); }

Operand slice_scatter(Builder& g, const Call& call) {
  const Value source = source_of(call);
  const Value self = target_of(g, call, source);
  return write_range(g, self, call.axis("dim", self), Range::of(call), source);
}

Operand select_scatter(Builder& g, const Call& call) {
  const Value source = source_of(call);
  const Value self = target_of(g, call, source);
  return write_index(g, self, call.axis("dim", self), call.size("index"), source);
}

}  // namespace

void register_slices(Registry& registry) {
  add_all(registry, {"slice.Tensor", "slice_copy"}, read_slice);
  add_all(registry, {"select.int", "select_copy"}, read_index);
  add_all(registry, {"narrow", "narrow_copy"}, narrow);
  add_all(registry, {"slice_scatter", "slice_backward"}, slice_scatter);
  add_all(registry, {"select_scatter", "select_backward"}, select_scatter);
}

}  // namespace symport::tensor_ops
