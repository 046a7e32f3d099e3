#pragma once

#include "ir/builder.h"
#include "symbolics/operand.h"

namespace symport {

// A list of tensors of one element type, of known length or not, as an ONNX sequence.
Value to_sequence(Builder& g, const Operand& list, DType element_type_if_empty);

// A list whose items have one shape stays one tensor for as long as it can. Its sequence is a
// SplitToSequence that what reads it looks through, and that is then dead.
Operand unstacked(Builder& g, Value stacked);
// The items along a new first axis; absent unless they are known to have one shape.
Value stacked_items(Builder& g, const Operand& list);

Operand joined_lists(Builder& g, const Operand& front, const Operand& back);
// Appends `count` elements of a sequence, `step` apart from `start` on.
Value append_run(Builder& g, Value target, Value source, const Dim& start, const Dim& count,
                 const Dim& step);

}  // namespace symport
