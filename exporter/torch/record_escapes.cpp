// Values that leave the trace, and the answers that steering gives at branches.
#include <ATen/ATen.h>

#include <algorithm>
#include <unordered_set>

#include "exporter/torch/generators.h"
#include "exporter/torch/recorder.h"
#include "exporter/torch/schemas.h"
#include "ir/hash.h"

namespace symport {
namespace {

using Kind = Escape::Kind;

constexpr int64_t kPointer = -2;  // in place of an axis

// Where PyTorch raises for one of these, so does the file. No answer then skips a handler.
bool raises_in_files_too(const c10::OperatorHandle& op, const AtenTensors& tensors) {
  static const std::unordered_set<std::string> names{
      "addmm",     "alias",   "arange",    "bmm",        "cat",         "contiguous",
      "cumsum",    "detach",  "dropout",   "flatten",    "full",        "full_like",
      "gelu",      "linear",  "matmul",    "layer_norm", "log_softmax", "mean",
      "mm",        "ones",    "ones_like", "permute",    "reshape",     "select",
      "slice",     "softmax", "stack",     "sum",        "t",           "to",
      "transpose", "type_as", "unsqueeze", "where",      "zeros",       "zeros_like"};
  const std::string& name = op.schema().name();
  const bool divides = name.find("div") != std::string::npos || name == "aten::remainder";
  if (divides) return std::ranges::any_of(tensors, &at::Tensor::is_floating_point);
  return op.hasTag(at::Tag::pointwise) || names.contains(name.substr(name.find("::") + 2));
}

// Whether the elements of its arguments, and not only their sizes, decide if it raises.
bool inspects_elements(const std::string& op, const AtenTensors& tensors) {
  const auto mentions = [&](const char* word) { return op.find(word) != std::string::npos; };
  static const std::array words{"linalg", "cholesky", "inverse",   "solve",  "svd",    "lu",
                                "hist",   "entropy",  "bernoulli", "normal", "nomial", "quantile"};
  return !op.starts_with("aten::") || std::ranges::any_of(words, mentions) ||
         !std::ranges::all_of(tensors, &at::Tensor::is_floating_point);
}

bool orders_numbers(Value condition) {
  return std::ranges::any_of(std::array{"aten::lt", "aten::le", "aten::gt", "aten::ge"},
                             [&](const char* op) { return condition.producer(op); });
}

// Compiled code, such as bisect's, asks several things at one instruction.
uint64_t question_of(Value condition) {
  uint64_t hash = 0;
  for (const Value operand : condition.producer() ? condition.producer()->inputs() : Values())
    hash = mix_hash(hash, aten::constant_integer(operand).value_or(0));
  return hash;
}

}  // namespace

Escape& Recorder::escape(Kind kind, Value value, std::optional<double> number) {
  dry_run_.need_steps();
  Node& node = writer(aten::kEscape).node(aten::kEscape, {value});
  if (number && kind != Kind::Branch) node.attributes.set({kNumber, *number});
  return trace_.escapes.emplace_back(Escape{kind, &node, site_, number.value_or(0)});
}

bool Recorder::branch(Value condition, bool truth) {
  if (trace_.model->value_count() > steering_.most_values)
    throw std::length_error("the trace does not end");
  dry_run_.review();
  const Paused paused;
  const auto visit = [this](uint64_t what) { return mix_hash(what, visits_[what]++); };
  const uint64_t test = mix_hash(site_.instruction, std::hash<std::string>()(modules_.back()));
  const uint64_t place = visit(test);
  const uint64_t point = visit(
      mix_hash(mix_hash(~test, question_of(condition)), plan().notes_state ? program_.state() : 0));
  const auto& [first, later, unrolls] = steering_.forced;
  const size_t ordinal = branches_.size();
  const auto forced = later.contains(place) ? later.find(place) : later.find(point);
  const bool answer = ordinal < first.size()  ? first[ordinal]
                      : forced == later.end() ? natural_answer(test, truth)
                                              : forced->second;
  branches_.push_back({test, answer, truth, orders_numbers(condition)});
  notice_repeated_test(test, condition);
  Escape& added = escape(Kind::Branch, condition, answer);
  std::tie(added.ordinal, added.place, added.point) = std::tuple(ordinal, place, point);
  added.loops = loop_history_;
  added.node->attributes.set({kAnswer, answer});
  return answer;
}

void Recorder::add_escape(Kind kind, const c10::IValue& value) {
  if (!notes_numbers()) return;
  locate();
  const Quiet quiet;
  check_memory(tensors_in(value));
  const Number number = TracedNumber::in(value);
  escape(kind, import_argument(writer(aten::kEscape), value),
         number ? std::optional(number->hint().toDouble()) : std::nullopt);
}

void Recorder::escape_numbers(Kind kind, c10::ArrayRef<c10::IValue> values) {
  for (const c10::IValue& value : values) {
    if (TracedNumber::in(value)) add_escape(kind, value);
    if (is_container(value)) escape_numbers(kind, items_of(value));
  }
}

void Recorder::escape_sizes(Kind kind, Value tensor, int64_t first_axis) {
  if (!tensor.type().has_shape || tensor.constant()) return;
  for (int64_t axis = first_axis; axis < tensor.rank(); ++axis) {
    const int64_t size = *tensor.dim(axis).constant();
    add_escape(kind, TracedNumber::size_of(self_, tensor, axis, size)->as_ivalue());
  }
}

void Recorder::note_autograd() {
  if (!std::exchange(has_autograd_, true)) escape(Kind::Autograd, writer(aten::kEscape).none());
}

void Recorder::note_size(const c10::TensorImpl& tensor, int64_t axis) {
  const TensorTable::Handle* handle = inside_autograd_ ? nullptr : tensors_.find(tensor);
  if (!handle || assigning_ || !reads_.emplace(&tensor, axis).second) return;
  const Paused paused;
  locate();
  if (site_.is_in_autograd) return note_autograd();
  if (axis == kAllAxes) return escape_sizes(Kind::NativeSize, handle->value);
  add_escape(Kind::NativeSize,
             TracedNumber::size_of(self_, handle->value, axis, tensor.size(axis))->as_ivalue());
}

void Recorder::note_pointer(const c10::TensorImpl& tensor) {
  const TensorTable::Handle* handle = tensors_.find(tensor);
  if (!handle || !reads_.emplace(&tensor, kPointer).second) return;
  locate();
  escape(Kind::Pointer, handle->value);
}

void Recorder::note_fixed(const TracedNumber& number) {
  if (!notes_numbers()) return;
  locate();
  if (site_.is_in_autograd) return note_autograd();
  escape(Kind::Number, number.import(writer(aten::kEscape)), number.hint().toDouble());
}

bool Recorder::note_test(const TracedNumber& condition) {
  const bool truth = condition.hint().toBool();
  if (!notes_numbers() || assigning_) return truth;
  locate();
  if (site_.is_in_autograd) return note_autograd(), truth;
  return branch(condition.import(writer(aten::kEscape)), truth);
}

void Recorder::expose_memory(const at::Tensor& tensor) {
  locate();
  const Quiet quiet;
  if (tensors_.is_constant(tensor)) return;
  if (!functions_.empty()) note_hidden_write();
  watch_.accept(tensor);
}

// `try` and `except` choose between two ways as a branch does, but no answer can be forced there.
void Recorder::note_handler(const Operator& op, const AtenTensors& tensors, bool has_raised) {
  if (!has_raised && (!site_.handler || raises_in_files_too(op.handle, tensors))) return;
  escape_numbers(Kind::Handler, op.traced);
  for (const at::Tensor& tensor : tensors) {
    if (!tensors_.is_explained(tensor)) continue;
    if (inspects_elements(op.schema().name(), tensors)) {
      escape(Kind::Handler, tensors_.value_of(tensor));
    } else {
      escape_sizes(Kind::Handler, tensors_.value_of(tensor));
    }
  }
}

bool Recorder::is_seeded(const at::Generator& generator) const {
  return std::ranges::count(seeded_, generator) > 0;
}

void Recorder::set_seeded(const at::Generator& generator, bool is_seeded) {
  std::erase(seeded_, generator);
  if (is_seeded) seeded_.push_back(generator);
}

std::optional<at::Generator> Recorder::seeded_generator(const Operator& op) const {
  if (seeded_.empty() || !op.handle.hasTag(at::Tag::nondeterministic_seeded)) return {};
  at::Device device = at::kCPU;
  for (const c10::IValue& argument : op.arguments()) {
    if (argument.isGenerator())
      return is_seeded(argument.toGenerator())
                 ? std::optional(own_generator(argument.toGenerator()))
                 : std::nullopt;
    if (argument.isTensor() && argument.toTensor().defined()) device = argument.toTensor().device();
    if (argument.isDevice()) device = argument.toDevice();
  }
  const at::Generator& generator = at::globalContext().defaultGenerator(device);
  return is_seeded(generator) ? std::optional(own_generator(generator)) : std::nullopt;
}

// No runtime has PyTorch's generator, so the numbers are stored, and all that they follow is fixed.
void Recorder::freeze_draw(const Operator& op, Node& node, const AtenTensors& tensors) {
  const std::string& name = op.schema().name();
  const bool only_fills = name.ends_with("_like") || (name.ends_with('_') && tensors.size() == 1 &&
                                                      name.find("dropout") == std::string::npos);
  escape_numbers(Kind::Seeded, op.traced);
  for (const Value input : node.inputs()) {
    if (!input.type().is_known_tensor()) continue;
    only_fills ? escape_sizes(Kind::Seeded, input) : void(escape(Kind::Seeded, input));
  }
  const aten::Writer out = writer(name);
  for (const at::Tensor& result :
       tensors_in(torch::jit::last(op.stack, op.schema().returns().size()))) {
    const Value literal = trace_.model->constant(from_aten(result.detach().clone()));
    if (!op.schema().is_mutable()) {
      bind_result(result, out.call("aten::clone", {{"self", literal}}));
      continue;
    }
    const Value copy = out.call("aten::copy_", {{"self", node.input(0)}, {"src", literal}});
    copy.producer()->attributes = {{aten::kWrites, Ints{0}}, {aten::kAliases, Ints{0}}};
    bind_result(result, copy);
  }
  node.erase();
}

}  // namespace symport
