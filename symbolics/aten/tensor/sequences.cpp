#include "symbolics/aten/tensor/sequences.h"
#include "ir/layout.h"
#include "ir/ops.h"
#include "ir/shapes.h"

namespace symport {

Value to_sequence(Builder& g, const Operand& list, DType element_type_if_empty) {
  if (list.is(Operand::Kind::Sequence)) return list.value();
  Values elements;
  for (const Operand& item : list.items()) {
    if (!item.is(Operand::Kind::Tensor)) {
      unsupported("{} in a list that changes at run time", describe(item.kind()));
    }
    elements.push_back(item.value());
    if (elements.back().dtype() != elements.front().dtype()) {
      unsupported("both {} and {} tensors in a list that changes at run time",
                  name_of(elements.front().dtype()), name_of(elements.back().dtype()));
    }
  }
  if (elements.empty()) return g.op("SequenceEmpty", {}, {{"dtype", element_type_if_empty}});
  return g.op("SequenceConstruct", elements);
}

Operand unstacked(Builder& g, Value stacked) {
  return g.op("SplitToSequence", {stacked}, {{"axis", 0}, {"keepdims", 0}});
}

Value stacked_items(Builder& g, const Operand& list) {
  if (list.is(Operand::Kind::Sequence)) {
    const Node* split = list.value().producer("SplitToSequence");
    if (!split || split->input(1) || split->attributes.integer("keepdims", 1) != 0) return {};
    return move_axis(g, split->input(0), split->axis("axis", 0), 0);
  }
  Values items;
  for (const Operand& item : list.items()) {
    if (!item.is(Operand::Kind::Tensor) ||
        (!items.empty() && item.value().type() != items[0].type()))
      return {};
    items.push_back(item.value());
  }
  return items.empty() ? Value() : stack(g, items, 0);
}

Value append_run(Builder& g, Value target, Value source, const Dim& start, const Dim& count,
                 const Dim& step) {
  const auto copy_one = [&](Value index, const Values& carried) -> Builder::Iteration {
    const Value place = g.dim(start + g.read_dims(index).front() * step);
    return {{g.op("SequenceInsert", {carried.front(), g.op("SequenceAt", {source, place})})}};
  };
  return g.loop(g.dim(count), {}, {target}, copy_one).front();
}

Operand joined_lists(Builder& g, const Operand& front, const Operand& back) {
  using Kind = Operand::Kind;
  if (front.is(Kind::List) && back.is(Kind::List)) {
    Operands items = front.items();
    items.insert(items.end(), back.items().begin(), back.items().end());
    return items;
  }
  const auto is_empty = [](const Operand& list) {
    return list.is(Kind::List) ? list.items().empty() : !!list.value().producer("SequenceEmpty");
  };
  if (is_empty(front) || is_empty(back)) return is_empty(front) ? back : front;
  const Value first = stacked_items(g, front);
  const Value second = first ? stacked_items(g, back) : Value();
  if (second && first.dtype() == second.dtype() &&
      sizes_between(first, 1, first.rank()) == sizes_between(second, 1, second.rank()))
    return unstacked(g, concat(g, {first, second}, 0));
  Value sequence = to_sequence(g, front, DType::Undefined);
  const Value more = to_sequence(g, back, DType::Undefined);
  if (sequence.dtype() != more.dtype()) {
    unsupported("a {} tensor in a list of {} tensors that changes at run time",
                name_of(more.dtype()), name_of(sequence.dtype()));
  }
  if (back.is(Kind::Sequence))
    return append_run(g, sequence, more, 0, g.read_dims(g.op("SequenceLength", {more})).front(), 1);
  for (const Operand& item : back.items())
    sequence = g.op("SequenceInsert", {sequence, item.value()});
  return sequence;
}

}  // namespace symport
