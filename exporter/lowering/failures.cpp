#include "exporter/lowering/failures.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_set>

namespace symport {
namespace {

constexpr const char* kFailed = "symport::failed";

bool is_untyped_stand_in(const Operand& operand) {
  if (operand.is(Operand::Kind::List))
    return std::ranges::any_of(operand.items(), is_untyped_stand_in);
  const Value value = operand.value();
  return value && value.producer(kFailed) && !value.type().is_known_tensor();
}

Operands stand_ins(Builder& g, const Node& node, const Operands& arguments, Attributes attributes) {
  Values inputs;
  for (const Operand& argument : arguments) collect_values(argument, inputs);
  Types types;
  for (const Value output : node.outputs()) {
    types.push_back(is_complex(output.dtype()) ? Type::unknown() : output.type());
  }
  const Values outputs = g.typed_op(kFailed, inputs, std::move(attributes), types).outputs();
  return {outputs.begin(), outputs.end()};
}

}  // namespace

void collect_values(const Operand& operand, Values& values) {
  if (operand.value()) values.push_back(operand.value());
  if (!operand.is(Operand::Kind::List)) return;
  for (const Operand& item : operand.items()) collect_values(item, values);
}

Operands Failures::add(Builder& g, const Node& node, const Operands& arguments,
                       const std::string& reason) {
  const Origin origin = node.origin ? *node.origin : Origin{{}, {}, node.op()};
  lines_.push_back(fmt::format("{} at {}: {}", origin.op, to_string(origin.location), reason));
  return stand_ins(g, node, arguments, {{"line", lines_.size() - 1}});
}

bool Failures::is_blocked(const Operands& arguments) {
  return std::ranges::any_of(arguments, is_untyped_stand_in);
}

Operands Failures::pass_on(Builder& g, const Node& node, const Operands& arguments) {
  return stand_ins(g, node, arguments, {});
}

void Failures::raise_if_needed(Values needed) const {
  if (lines_.empty()) return;
  std::set<int64_t> reached;
  std::unordered_set<const Node*> seen;
  while (!needed.empty()) {
    const Node* node = needed.back() ? needed.back().producer() : nullptr;
    needed.pop_back();
    if (!node || !seen.insert(node).second) continue;
    if (node->is(kFailed) && node->attributes.has("line"))
      reached.insert(node->attributes.integer("line"));
    needed.insert(needed.end(), node->inputs().begin(), node->inputs().end());
    for (const Graph* body : node->subgraphs()) {
      needed.insert(needed.end(), body->outputs().begin(), body->outputs().end());
    }
  }
  Strings lines;
  for (const int64_t index : reached) {
    if (!std::ranges::count(lines, lines_[index])) lines.push_back(lines_[index]);
  }
  if (lines.empty()) return;
  unsupported(
      "{} cannot be exported:\n  {}\nRewrite the call with other operators, or give it a "
      "translation with symport.register_symbolic.",
      lines.size() == 1 ? "One operator" : fmt::format("{} operators", lines.size()),
      fmt::join(lines, "\n  "));
}

}  // namespace symport
