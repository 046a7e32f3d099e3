// Values that leave the trace, and the answers that steering gives in their place.
#include <ATen/ATen.h>

#include <algorithm>

#include "exporter/capture/recorder.h"
#include "exporter/capture/schemas.h"

namespace symport {
namespace {

// Large arrays are not kept for comparison with the constants that they may turn into.
constexpr int64_t kLargestKeptArray = 1 << 16;

// What forcing an answer on an array means: x becomes factor * (x + 1), and a mask is all one way.
void move_far(const at::Tensor& array, double factor) {
  if (std::ranges::count(array.strides(), 0) > 0) return;
  array.copy_(array.scalar_type() == at::kBool ? at::full_like(array, factor > 0)
                                               : (array + 1) * factor);
}

}  // namespace

std::optional<double> Recorder::steered_answer(Escape::Kind kind, size_t ordinal,
                                               const Values& inputs) {
  const bool is_branch = kind == Escape::Kind::Branch;
  if (is_branch && branch_count_ < steering_.route.size()) return steering_.route[branch_count_++];
  if (const auto forced = steering_.forced.find(ordinal); forced != steering_.forced.end())
    return forced->second;
  if (!is_branch || inputs.size() != 1 || trace_.escapes.empty()) return std::nullopt;
  // `n > 1 and ...` gives the tensor itself if it is false, and the model may then ask it again.
  const Escape& last = trace_.escapes.back();
  const bool is_asked_again = last.kind == kind && steering_.forced.contains(last.ordinal) &&
                              last.node->input(0).producer()->inputs() == inputs;
  return is_asked_again ? std::optional(last.number) : std::nullopt;
}

void Recorder::record_escape(const Operator& op, Escape::Kind kind) {
  catch_up();
  const Quiet quiet;
  const c10::FunctionSchema& schema = op.schema();
  const Stack arguments(op.stack.end() - std::ssize(schema.arguments()), op.stack.end());
  op.run();
  const AtenTensors tensors = tensors_in(arguments);
  if (std::ranges::none_of(tensors, [&](auto& tensor) { return tensors_.is_explained(tensor); }))
    return;
  c10::IValue& answer = op.stack.back();
  if (answer.isComplexDouble()) return escape_array(tensors.front(), false);
  check_memory(tensors);

  const aten::Writer out = writer(schema.name());
  Values inputs;
  for (const c10::IValue& argument : arguments)
    inputs.push_back(import_argument(out, {}, argument));
  const auto exact = numbers_.find(inputs.front());
  if (kind == Escape::Kind::Number && exact != numbers_.end()) answer = exact->second;
  if (answer.isBool()) kind = Escape::Kind::Branch;

  const size_t ordinal = next_ordinal_++;
  if (const std::optional<double> number = steered_answer(kind, ordinal, inputs)) {
    answer = answer.isBool()  ? c10::IValue(*number != 0)
             : answer.isInt() ? c10::IValue(static_cast<int64_t>(*number))
                              : c10::IValue(*number);
  }
  Node& node = out.node(aten::kEscape, {add_operator(schema, inputs).add_output()});
  if (answer.isBool()) node.attributes.set({kAnswer, answer.toBool()});
  trace_.escapes.push_back(
      {kind, &node, site_, ordinal, answer.toScalar().toDouble(), answer.isDouble()});
}

void Recorder::escape_array(const at::Tensor& tensor, bool exposes_memory) {
  catch_up();
  const Quiet quiet;
  check_memory({tensor});
  const Value value = tensors_.value_of(tensor);
  const auto forced = steering_.forced.find(next_ordinal_);
  if (forced != steering_.forced.end() && !tensors_.is_constant(tensor)) {
    move_far(tensor.variable_data(), forced->second);
    if (watch_.is_watched(tensor)) watch_.accept(tensor);
  }
  if (exposes_memory && !tensors_.is_constant(tensor)) {
    if (!functions_.empty()) note_hidden_access();
    watch_.accept(tensor);
  }
  Escape escape{Escape::Kind::Array, &writer(aten::kEscape).node(aten::kEscape, {value}), site_,
                next_ordinal_++};
  if (tensor.numel() <= kLargestKeptArray) escape.array = tensor.detach().clone();
  trace_.escapes.push_back(std::move(escape));
}

}  // namespace symport
