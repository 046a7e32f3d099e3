// TorchScript's lists, and those that Python's loops fill. An operator that changes its list
// returns the new one.
#include <algorithm>

#include "ir/layout.h"
#include "ir/shapes.h"
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/aten/tensor/sequences.h"

namespace symport::tensor_ops {
namespace {

Dim length_of(Builder& g, const Operand& list) {
  if (list.is(Kind::List)) return std::ssize(list.items());
  if (list.is(Kind::Text)) return std::ssize(list.text());
  if (list.is(Kind::Sequence)) {
    const Value stacked = stacked_items(g, list);
    return stacked ? stacked.dim(0) : g.read_dims(g.op("SequenceLength", {list.value()})).front();
  }
  const Shape shape = shape_of(list);
  if (shape.empty()) fail("a tensor with no axes has no length");
  return shape.front();
}

Operand len(Builder& g, const Call& call) { return length_of(g, call.at(0)); }

Operand same_list(Builder& /*g*/, const Call& call) { return call.at(0); }

size_t place_in(const Operands& items, int64_t index) {
  if (index < -std::ssize(items) || index >= std::ssize(items)) {
    fail("index {} is out of range for a list of {}", index, items.size());
  }
  return index < 0 ? index + items.size() : index;
}

bool holds_numbers(const Operand& list) {
  return list.is(Kind::List) && !list.items().empty() &&
         std::ranges::all_of(list.items(), &Operand::is_number);
}

Value numbers_of(Builder& g, const Operands& items) {
  const DType dtype = result_type(items, DType::Float64);
  Values scalars;
  for (const Operand& item : items) scalars.push_back(to_tensor(g, item, dtype));
  return stack(g, scalars, 0);
}

Operand as_number(const Call& call, Value scalar) {
  return is_integer(scalar.dtype()) ? call.to_dim(scalar) : Operand::number(scalar);
}

Operand get_item(Builder& g, const Call& call) {
  const Operand& list = call.at(0);
  const Dim index = call.to_dim(call.at(1));
  if (list.is(Kind::List) && index.is_constant()) {
    return list.items()[place_in(list.items(), index.constant_term())];
  }
  if (holds_numbers(list)) return as_number(call, select(g, numbers_of(g, list.items()), 0, index));
  if (const Value stacked = list.is(Kind::Sequence) ? stacked_items(g, list) : Value())
    return select(g, stacked, 0, index);
  return g.op("SequenceAt", {to_sequence(g, list, call.default_float()), g.dim(index)});
}

Value with_element(Builder& g, const Operand& list, const Operand& element, Value position) {
  const Value single = to_sequence(g, Operand::list({element}), DType::Undefined);
  const Value sequence = to_sequence(g, list, single.dtype());
  if (sequence.producer("SequenceEmpty")) return single;
  if (sequence.dtype() != single.dtype()) {
    unsupported("a {} tensor in a list of {} tensors that changes at run time",
                name_of(single.dtype()), name_of(sequence.dtype()));
  }
  return g.op("SequenceInsert", {sequence, element.value(), position});
}

Operand append(Builder& g, const Call& call) {
  return joined_lists(g, call.at(0), Operand::list({call.at(1)}));
}

Operand insert(Builder& g, const Call& call) {
  const Operand& list = call.at(0);
  const Dim place = clamp_bound(call.to_dim(call.at(1)), length_of(g, list));
  if (!list.is(Kind::List) || !place.is_constant()) {
    return with_element(g, list, call.at(2), g.dim(place));
  }
  Operands items = list.items();
  items.insert(items.begin() + place.constant_term(), call.at(2));
  return items;
}

Operand set_item(Builder& g, const Call& call) {
  const Operand& list = call.at(0);
  const Dim index = call.to_dim(call.at(1));
  if (list.is(Kind::List) && index.is_constant()) {
    Operands items = list.items();
    items[place_in(items, index.constant_term())] = call.at(2);
    return items;
  }
  const Value place = g.dim(wrap_index(index, length_of(g, list)));
  if (holds_numbers(list)) {
    Operands items = list.items();
    const DType dtype = result_type(items, DType::Float64);
    for (int64_t i = 0; i < std::ssize(items); ++i) {
      const Values choice{g.op("Equal", {place, g.integer(i)}), to_tensor(g, call.at(2), dtype),
                          to_tensor(g, items[i], dtype)};
      items[i] = as_number(call, g.op("Where", choice));
    }
    return items;
  }
  const Value rest = g.op("SequenceErase", {to_sequence(g, list, call.default_float()), place});
  return with_element(g, rest, call.at(2), place);
}

Operand extend(Builder& g, const Call& call) { return joined_lists(g, call.at(0), call.at(1)); }

Dim range_length(const Dim& start, const Dim& end, const Dim& step) {
  return max(ceil_div(end - start, step), 0);
}

Operand take_run(Builder& g, const Call& call, const Dim& start, const Dim& count, int64_t step) {
  const Operand& list = call.at(0);
  if (list.is(Kind::List) && start.is_constant() && count.is_constant()) {
    Operands items;
    for (int64_t i = 0; i < count.constant_term(); ++i) {
      items.push_back(list.items().at(start.constant_term() + i * step));
    }
    return items;
  }
  if (const Value stacked = stacked_items(g, list))
    return unstacked(g, g.op("Gather", {stacked, progression(g, start, count, step)}));
  const Value source = to_sequence(g, list, call.default_float());
  return append_run(g, to_sequence(g, Operand::list({}), source.dtype()), source, start, count,
                    step);
}

Operand slice_list(Builder& g, const Call& call) {
  const Dim length = length_of(g, call.at(0));
  const int64_t step = call.integer("step");
  // Going backwards, the bounds lie in [-1, length - 1].
  const Dim lowest = step > 0 ? 0 : -1;
  const Dim highest = length + lowest;
  const auto bound = [&](std::string_view name, const Dim& fallback) {
    if (!call.has(name) || call.size(name) == kToEnd) return call.has(name) ? highest : fallback;
    return min(max(wrap_index(call.size(name), length), lowest), highest);
  };
  const Dim start = bound("start", step > 0 ? lowest : highest);
  const Dim end = bound("end", step > 0 ? highest : lowest);
  return take_run(g, call, start, range_length(start, end, step), step);
}

Operand reverse(Builder& g, const Call& call) {
  const Dim length = length_of(g, call.at(0));
  return take_run(g, call, length - 1, length, -1);
}

// The element, and the list without it.
Operand pop(Builder& g, const Call& call) {
  const Operand element = get_item(g, call);
  const Dim index = call.to_dim(call.at(1));
  if (!call.at(0).is(Kind::List) || !index.is_constant()) {
    const Value sequence = to_sequence(g, call.at(0), call.default_float());
    return Operands{element, g.op("SequenceErase", {sequence, g.dim(index)})};
  }
  Operands items = call.at(0).items();
  items.erase(items.begin() + static_cast<ptrdiff_t>(place_in(items, index.constant_term())));
  return Operands{element, Operand::list(items)};
}

Operand repeat_list(Builder& g, const Call& call) {
  if (const Value once = call.size("n").is_constant() ? Value() : stacked_items(g, call["l"])) {
    const Shape shape = joined({max(call.size("n"), 0)}, once.shape());
    return unstacked(g, merge_axes(g, expand(g, unsqueeze(g, once, {0}), shape), 0, 2));
  }
  const Operands& once = call["l"].items();
  Operands items;
  for (int64_t i = call.integer("n"); i > 0; --i)
    items.insert(items.end(), once.begin(), once.end());
  return items;
}

Operand python_range_length(Builder& /*g*/, const Call& call) {
  return range_length(call.size("lo"), call.size("hi"), call.size("step"));
}

Operand derive_index(Builder& /*g*/, const Call& call) {
  return call.size("start") + call.size("index") * call.size("step");
}

// A list of numbers holds no tensor, so the operators of Python numbers would claim the call.
void add_for_any_list(Registry& registry, std::string_view name, const Symbolic& symbolic) {
  add_all(registry, {name}, symbolic);
  add_all(registry, {name}, symbolic, "number::");
}

}  // namespace

void register_lists(Registry& registry) {
  add_all(registry, {"len"}, len);
  add_all(registry, {"list.t", "copy.t"}, same_list);
  add_all(registry, {"__getitem__", "select.t"}, get_item);
  add_all(registry, {"append"}, append);
  add_all(registry, {"insert"}, insert);
  add_all(registry, {"_set_item"}, set_item);
  add_all(registry, {"extend"}, extend);
  add_all(registry, {"slice.t"}, slice_list);
  add_all(registry, {"reverse", "reverse_functional"}, reverse);
  add_all(registry, {"pop_functional.t"}, pop);

  add_all(registry, {"__range_length"}, python_range_length);
  add_all(registry, {"__derive_index"}, derive_index);
  add_for_any_list(registry, "add.t", extend);
  add_for_any_list(registry, "mul.left_t", repeat_list);
  add_for_any_list(registry, "mul.right_", repeat_list);
}

}  // namespace symport::tensor_ops
