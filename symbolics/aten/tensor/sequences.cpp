#include "symbolics/aten/tensor/sequences.h"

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

}  // namespace symport
