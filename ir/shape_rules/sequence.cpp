// Sequences of tensors. A sequence has no shape until it has an element.
#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

Type with_element(const Node& node, Type sequence, const Type& element) {
  if (sequence.dtype != element.dtype) reject(node, "the elements must have one type");
  if (!sequence.has_shape) return {element.dtype, element.shape, true, true};
  if (sequence.shape.size() != element.shape.size()) {
    unsupported("a list that holds tensors of ranks {} and {}", sequence.shape.size(),
                element.shape.size());
  }
  for (size_t i = 0; i < element.shape.size(); ++i) {
    if (sequence.shape[i] != element.shape[i]) sequence.shape[i] = Type::kVaries;
  }
  return sequence;
}

const Type& sequence_input(const Node& node) {
  if (!node.input(0).type().is_sequence) reject(node, "input 0 must be a sequence");
  return node.input(0).type();
}

Types infer_empty(const Node& node, DimTable&) {
  return {{dtype_or(node, "dtype", DType::Float32), {}, false, true}};
}

Types infer_construct(const Node& node, DimTable&) {
  Type sequence{node.input(0).dtype(), {}, false, true};
  for (const Value input : node.inputs()) sequence = with_element(node, sequence, input.type());
  return {sequence};
}

Types infer_insert(const Node& node, DimTable&) {
  return {with_element(node, sequence_input(node), node.input(1).type())};
}

Types infer_at(const Node& node, DimTable& dims) {
  Type element = sequence_input(node);
  element.is_sequence = false;
  for (Dim& size : element.shape) {
    if (size == Type::kVaries) size = dims.fresh();
  }
  return {element};
}

Types infer_length(const Node& node, DimTable&) {
  sequence_input(node);
  return {{DType::Int64, {}}};
}

Types infer_split_to_sequence(const Node& node, DimTable&) {
  Type sequence = node.input(0).type();
  sequence.is_sequence = true;
  const auto size = sequence.shape.begin() + node.axis("axis", 0);
  if (node.input(1)) {
    *size = Type::kVaries;
  } else if (node.attributes.integer("keepdims", 1) != 0) {
    *size = 1;
  } else {
    sequence.shape.erase(size);
  }
  return {sequence};
}

Types infer_concat_from_sequence(const Node& node, DimTable& dims) {
  Type type = infer_at(node, dims).front();
  if (!type.has_shape) return {type};
  const int64_t added = node.attributes.integer("new_axis", 0) != 0 ? 1 : 0;
  const int64_t axis =
      normalize_axis(node.attributes.integer("axis"), std::ssize(type.shape) + added);
  type.shape.insert(type.shape.begin() + axis, added, 0);
  type.shape[axis] = dims.fresh();
  return {type};
}

}  // namespace

void register_sequence(ShapeRules& rules) {
  rules.add("SequenceEmpty", infer_empty);
  rules.add("SequenceConstruct", infer_construct);
  rules.add("SequenceInsert", infer_insert);
  rules.add("SequenceErase", like_input);
  rules.add("SequenceAt", infer_at);
  rules.add("SequenceLength", infer_length);
  rules.add("SplitToSequence", infer_split_to_sequence);
  rules.add("ConcatFromSequence", infer_concat_from_sequence);
}

}  // namespace symport::shape_rules
