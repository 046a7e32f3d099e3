// Sequences of tensors.
#include <ATen/ATen.h>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

Results sequence_of(AtenTensors items) {
  for (In item : items) {
    if (item.scalar_type() != items[0].scalar_type()) fail("a sequence has one element type");
  }
  return Datum{{}, std::make_shared<const AtenTensors>(std::move(items))};
}

// A position in [-size, last], counted from the front.
int64_t position(int64_t index, int64_t size, int64_t last) {
  if (index < -size || index > last) fail("{} is no position in a sequence of {}", index, size);
  return index < 0 ? index + size : index;
}

Results sequence_at(const Arguments& in) {
  const int64_t size = std::ssize(in.sequence(0));
  return in.sequence(0)[position(in.integer(1), size, size - 1)];
}

Results sequence_insert(const Arguments& in) {
  AtenTensors items = in.sequence(0);
  const int64_t size = std::ssize(items);
  items.insert(items.begin() + position(in.has(2) ? in.integer(2) : size, size, size), in[1]);
  return sequence_of(std::move(items));
}

Results sequence_erase(const Arguments& in) {
  AtenTensors items = in.sequence(0);
  const int64_t size = std::ssize(items);
  items.erase(items.begin() + position(in.has(1) ? in.integer(1) : -1, size, size - 1));
  return sequence_of(std::move(items));
}

Results split_to_sequence(const Arguments& in) {
  const int64_t axis = in.axis(0);
  if (in.has(1) && in[1].dim() > 0) {
    return sequence_of(in[0].split_with_sizes(in.integers(1), axis));
  }
  if (in[0].size(axis) == 0) return sequence_of({});
  if (!in.has(1) && !in.flag("keepdims", true)) return sequence_of(in[0].unbind(axis));
  return sequence_of(in[0].split(in.has(1) ? in.integer(1) : 1, axis));
}

Results concat_from_sequence(const Arguments& in) {
  const int64_t axis = in.attributes.integer("axis");
  return in.flag("new_axis") ? at::stack(in.sequence(0), axis) : concatenate(in.sequence(0), axis);
}

}  // namespace

void add_sequences(Kernels& kernels) {
  kernels["ConcatFromSequence"] = {concat_from_sequence};
  kernels["SequenceAt"] = {sequence_at};
  kernels["SequenceConstruct"] = {+[](const Arguments& in) { return sequence_of(in.all()); }};
  kernels["SequenceEmpty"] = {+[](const Arguments&) { return sequence_of({}); }};
  kernels["SequenceErase"] = {sequence_erase};
  kernels["SequenceInsert"] = {sequence_insert};
  kernels["SequenceLength"] = {+[](const Arguments& in) -> Results {
    return at::scalar_tensor(std::ssize(in.sequence(0)), at::kLong);
  }};
  kernels["SplitToSequence"] = {split_to_sequence};
}

}  // namespace symport::reference
