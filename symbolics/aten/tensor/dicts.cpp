// TorchScript's dicts, as lists of pairs. Their keys are known at export.
#include <algorithm>

#include "symbolics/aten/tensor/families.h"

namespace symport::tensor_ops {
namespace {

using Kind = Operand::Kind;

// The number of pairs if the key is missing.
size_t place_of(const Call& call, const Operands& pairs, const Operand& key) {
  const auto has_key = [&](const Operand& pair) {
    const Operand& other = pair.items()[0];
    return key.is(Kind::Text) ? other.text() == key.text()
                              : call.fix(other.dim()) == call.fix(key.dim());
  };
  return std::ranges::find_if(pairs, has_key) - pairs.begin();
}

const Operand* find(const Call& call) {
  const Operands& pairs = call.at(0).items();
  const size_t place = place_of(call, pairs, call.at(1));
  return place == pairs.size() ? nullptr : &pairs[place].items()[1];
}

Operand get_entry(Builder& /*g*/, const Call& call) {
  if (const Operand* value = find(call)) return *value;
  fail("the dict lacks the key");
}

Operand get(Builder& /*g*/, const Call& call) {
  if (const Operand* value = find(call)) return *value;
  return call.has("default_value") ? call["default_value"] : Operand();
}

Operand contains(Builder& /*g*/, const Call& call) { return Operand::boolean(find(call)); }

Operand set_entry(Builder& /*g*/, const Call& call) {
  Operands pairs = call.at(0).items();
  const size_t place = place_of(call, pairs, call.at(1));
  pairs.resize(std::max(pairs.size(), place + 1));
  pairs[place] = Operand::list({call.at(1), call.at(2)});
  return pairs;
}

Symbolic column(size_t index) {
  return [index](Builder&, const Call& call) {
    Operands items;
    for (const Operand& pair : call.at(0).items()) items.push_back(pair.items()[index]);
    return Operand::list(items);
  };
}

Operand same_pairs(Builder& /*g*/, const Call& call) {
  return call.arguments().empty() ? Operand::list({}) : call.at(0);
}

}  // namespace

void register_dicts(Registry& registry) {
  for (const char* key : {"str", "int"}) {
    const auto add = [&](std::string_view name, const Symbolic& symbolic) {
      registry.add(fmt::format("aten::{}{}", name, key), symbolic);
    };
    add("__getitem__.Dict_", get_entry);
    add("get.", get);
    add("get.default_", get);
    add("__contains__.", contains);
    add("_set_item.", set_entry);
    add("keys.", column(0));
    add("values.", column(1));
    add("items.", same_pairs);
    add("copy.Dict_", same_pairs);
  }
  add_all(registry, {"dict"}, same_pairs);
}

}  // namespace symport::tensor_ops
