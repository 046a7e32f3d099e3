#include "exporter/lowering/results.h"

#include <algorithm>

#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

// With those that were None, or numbers.
Values all_pieces(const Node& node) {
  Values pieces;
  for (const Value output : node.outputs()) {
    const Node* unpack = aten::unpacking_of(output);
    std::ranges::copy(unpack ? unpack->outputs() : Values{output}, std::back_inserter(pieces));
  }
  return pieces;
}

// A function that returns the tensor that it wrote to has given that tensor's new value too.
void add_written(const Node& node, Values& given) {
  const Ints aliases = node.attributes.integers(aten::kAliases, {});
  for (const int64_t input : node.attributes.integers(aten::kWrites, {})) {
    const size_t result = std::ranges::find(aliases, input) - aliases.begin();
    given.push_back(result < std::min(aliases.size(), given.size()) ? given[result] : Value());
  }
}

}  // namespace

Values result_slots(const Node& node) {
  Values traced = aten::traced_results(node);
  return traced.empty() ? all_pieces(node) : traced;
}

size_t returned_count(const Node& node) {
  const size_t count = result_slots(node).size();
  return count - std::min(count, node.attributes.integers(aten::kWrites, {}).size());
}

Values match_results(const Node& node, Values given) {
  const Values slots = result_slots(node);
  const size_t returned = returned_count(node);
  if (const Values pieces = all_pieces(node); given.size() == pieces.size()) {
    for (size_t i = pieces.size(); i-- > 0;) {
      if (!std::ranges::count(slots, pieces[i]))
        given.erase(given.begin() + static_cast<ptrdiff_t>(i));
    }
  } else if (given.size() != returned && given.size() != slots.size()) {
    // Of several None, those at the end may as well stand for tensors that are left out.
    const bool may_pad =
        given.size() > returned && std::ranges::is_partitioned(given, &Value::operator bool);
    std::erase(given, Value());
    if (may_pad && given.size() < returned) given.resize(returned);
  }
  if (given.size() == returned) add_written(node, given);
  if (given.size() != slots.size()) {
    const size_t due = returned > 0 ? returned : slots.size();
    fail("it returns {} tensor{}, but its symbolic gives {}", due, due == 1 ? "" : "s",
         given.size());
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    const bool is_used = !slots[i].uses().empty();
    if (!is_used && std::ranges::count(given, given[i]) > 1) given[i] = {};
    if (given[i] || !is_used) continue;
    if (i < returned) fail("its symbolic gives None for result {}, which the model uses", i);
    fail(
        "it writes to an argument that the model reads afterwards, so its symbolic must give that "
        "argument's new value after the {} that it returns",
        returned);
  }
  return given;
}

Values flatten_results(const Operand& result) {
  if (!result.is(Operand::Kind::List)) return {result.value()};
  Values values;
  for (const Operand& item : result.items()) {
    std::ranges::copy(flatten_results(item), std::back_inserter(values));
  }
  return values;
}

Operand nest_results(const Node& node, const Values& values) {
  const Values slots = result_slots(node);
  const auto take = [&](Value piece) {
    const size_t slot = std::ranges::find(slots, piece) - slots.begin();
    const Value value = slot < slots.size() ? values.at(slot) : Value();
    return value && is_complex(piece.dtype()) ? Operand::complex(value) : Operand(value);
  };
  Operands results;
  for (const Value output : node.outputs()) {
    const Node* unpack = aten::unpacking_of(output);
    Operands pieces;
    for (const Value piece : unpack ? unpack->outputs() : Values{}) pieces.push_back(take(piece));
    results.push_back(unpack ? Operand::list(pieces) : take(output));
  }
  return results.size() == 1 ? results.front() : Operand::list(results);
}

}  // namespace symport
