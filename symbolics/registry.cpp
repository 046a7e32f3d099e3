#include "symbolics/registry.h"

#include <algorithm>

namespace symport {
namespace {

bool holds_a_tensor(const Operand& operand) {
  if (operand.is(Operand::Kind::List)) return std::ranges::any_of(operand.items(), holds_a_tensor);
  return operand.value() && !operand.is_number();
}

}  // namespace

const Entry* Registry::find(const std::string& name, const std::string& overload) const {
  auto found = entries_.find(name + "." + overload);
  if (found == entries_.end()) found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second;
}

const Entry* Registry::find(const Call& call) const {
  if (call.name().starts_with("aten::") && std::ranges::none_of(call.arguments(), holds_a_tensor)) {
    const std::string name = "number" + call.name().substr(call.name().find("::"));
    if (const Entry* entry = find(name, call.overload())) return entry;
  }
  return find(call.name(), call.overload());
}

}  // namespace symport
