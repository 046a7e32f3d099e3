#include "passes/onnx/simplify/match.h"

#include <algorithm>
#include <cmath>

#include "passes/onnx/rewriter.h"

namespace symport::simplify {
namespace {

// Rules read a constant once for each of its uses, so a large one would be slow.
constexpr int64_t kLargestRead = 4096;
constexpr size_t kWide = 64;

bool is_among(const Node& node, std::initializer_list<const char*> ops) {
  return std::ranges::any_of(ops, [&](const char* op) { return node.is(op); });
}

}  // namespace

bool is_typed(const Node& node) {
  const auto is_known = [](Value value) { return !value || value.type().is_known_tensor(); };
  return std::ranges::all_of(node.inputs(), is_known) &&
         std::ranges::all_of(node.outputs(), is_known);
}

bool is_wide(const Node& node) {
  return std::max(node.inputs().size(), node.outputs().size()) >= kWide;
}

Node* made_by(Value value, std::string_view op) {
  Node* const node = value ? value.producer() : nullptr;
  if (!node || !(op.empty() || node->is(op))) return nullptr;
  return !is_pinned(*node) && !is_wide(*node) && is_typed(*node) ? node : nullptr;
}

Node* made_only_for_user(Value value, std::string_view op) {
  if (!value || value.uses().size() != 1) return nullptr;
  Node* const node = made_by(value, op);
  return node && &node->graph() == &value.uses().front().node->graph() ? node : nullptr;
}

const Tensor* literal(Value value) {
  const Tensor* tensor = value && value.name().empty() ? value.constant() : nullptr;
  return tensor && tensor->count() <= kLargestRead && !is_complex(tensor->dtype()) ? tensor
                                                                                   : nullptr;
}

std::optional<Ints> literal_integers(Value value) {
  const Tensor* tensor = literal(value);
  return tensor ? std::optional(tensor->integers()) : std::nullopt;
}

std::optional<double> uniform_literal(Value value) {
  const Tensor* tensor = literal(value);
  if (!tensor || tensor->count() == 0) return std::nullopt;
  const Reals numbers = tensor->reals();
  const double first = numbers.front();
  if (is_integer(tensor->dtype()) && std::abs(first) >= 0x1p53) return std::nullopt;
  const auto is_first = [&](double x) {
    return x == first && std::signbit(x) == std::signbit(first);
  };
  return std::ranges::all_of(numbers, is_first) ? std::optional(first) : std::nullopt;
}

std::optional<double> scalar_literal(Value value) {
  return value.rank() == 0 ? uniform_literal(value) : std::nullopt;
}

Value beside(const Node& node, const std::function<bool(Value)>& test) {
  if (test(node.input(1))) return node.input(0);
  return test(node.input(0)) ? node.input(1) : Value();
}

std::optional<size_t> only_tensor_operand(const Node& node) {
  if (!is_among(node, kUnaryOps) && !is_among(node, kBroadcastingOps)) return std::nullopt;
  std::optional<size_t> found;
  for (size_t place = 0; place < node.inputs().size(); ++place) {
    if (node.input(place).constant() && node.input(place).rank() == 0) continue;
    if (found) return std::nullopt;
    found = place;
  }
  return found;
}

Values with(Values values, size_t place, Value value) {
  values.at(place) = value;
  return values;
}

}  // namespace symport::simplify
