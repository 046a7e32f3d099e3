#include <array>

#include "ir/layout.h"
#include "ir/shapes.h"
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/spatial.h"
#include "symbolics/aten/tensor/sequences.h"

namespace symport::nn {
namespace {

// For the last axes, in their order. A negative amount crops.
struct Amounts {
  Shape before, after;
};

Amounts read_amounts(const Call& call) {
  const Shape pairs = call.sizes(call.has("pad") ? "pad" : "padding");
  Amounts amounts;
  for (size_t i = pairs.size(); i >= 2; i -= 2) {
    amounts.before.push_back(pairs[i - 2]);
    amounts.after.push_back(pairs[i - 1]);
  }
  return amounts;
}

Shape positive_parts(Shape amounts) {
  for (Dim& amount : amounts) amount = max(amount, 0);
  return amounts;
}

// Applies the negative amounts only.
Expr cropped(Expr x, const Amounts& amounts) {
  for (size_t i = 0; i < amounts.before.size(); ++i) {
    const int64_t axis = static_cast<int64_t>(i) - std::ssize(amounts.before);
    const Dim start = max(-amounts.before[i], 0);
    x = x.narrow(axis, start, x.dim(axis) - start - max(-amounts.after[i], 0));
  }
  return x;
}

// PyTorch mirrors and replicates before it crops, and runtimes crop first.
Expr pad_from_edges(const Expr& x, const Amounts& amounts, const std::string& mode) {
  return cropped(
      x.padded_last(positive_parts(amounts.before), positive_parts(amounts.after), {}, mode),
      amounts);
}

Expr pad_circular(const Expr& input, const Amounts& amounts) {
  Expr x = cropped(input, amounts);
  for (size_t i = 0; i < amounts.before.size(); ++i) {
    const int64_t axis = static_cast<int64_t>(i) - std::ssize(amounts.before);
    const Dim before = max(amounts.before[i], 0);
    const Dim after = max(amounts.after[i], 0);
    Exprs parts{x};
    if (before != 0) parts.insert(parts.begin(), x.narrow(axis, x.dim(axis) - before, before));
    if (after != 0) parts.push_back(x.narrow(axis, 0, after));
    x = join(parts, axis);
  }
  return x;
}

Operand pad_in_mode(Builder& g, const Call& call, std::string_view mode) {
  const Expr x = argument(g, call, "self");
  const Amounts amounts = read_amounts(call);
  Expr padded = x;
  if (mode == "constant") {
    const bool is_zero = !call.has("value") || call["value"].constant() == 0.0;
    padded = x.padded_last(amounts.before, amounts.after,
                           is_zero ? Value() : call.tensor("value", x.dtype()));
  } else if (mode == "circular") {
    padded = pad_circular(x, amounts);
  } else {
    padded = pad_from_edges(x, amounts, mode == "reflect" ? "reflect" : "edge");
  }
  Shape sizes = last_sizes(x, std::ssize(amounts.before));
  for (size_t i = 0; i < sizes.size(); ++i)
    sizes[i] = sizes[i] + amounts.before[i] + amounts.after[i];
  return g.with_shape(padded, with_last_sizes(x, sizes));
}

Operand pad(Builder& g, const Call& call) { return pad_in_mode(g, call, call.text("mode")); }

Operand pad_enum(Builder& g, const Call& call) {
  constexpr std::array<std::string_view, 4> kModes{"reflect", "replicate", "circular", "constant"};
  return pad_in_mode(g, call, kModes.at(call.integer("mode")));
}

Symbolic padding(std::string_view mode) {
  return [=](Builder& g, const Call& call) { return pad_in_mode(g, call, mode); };
}

Symbolic padding_backward(bool reflects) {
  return [=](Builder& g, const Call& call) -> Operand {
    const Shape before = read_amounts(call).before;
    Expr x = argument(g, call, "grad_output");
    for (size_t i = 0; i < before.size(); ++i) {
      const int64_t axis = static_cast<int64_t>(i) - std::ssize(before);
      const Dim last = call.tensor("self").dim(axis) - 1;
      const Expr place = counting(g, x.dim(axis)) - before[i];
      const Expr source =
          reflects ? place.like(last) - abs(abs(place) - last) : minimum(maximum(place, 0), last);
      x = spread_taps(x, axis, {source}, last + 1);
    }
    return x;
  };
}

Value padded_to(const Call& call, const Expr& item, const Dim& length) {
  const bool on_left = call.has("padding_side") && call.text("padding_side") == "left";
  const Dim missing = length - item.dim(0);
  return item.padded(0, on_left ? missing : 0, on_left ? 0 : missing,
                     call.tensor("padding_value", item.dtype()));
}

// For a list whose length only a run tells.
Value pad_each(Builder& g, const Call& call, Value items) {
  const Dim count = g.read_dims(g.op("SequenceLength", {items})).front();
  const auto item = [&](Value index) { return Expr(g, g.op("SequenceAt", {items, index})); };
  const Value lengths =
      stack_loop(g, {count}, [&](Value index) { return g.dim(item(index).dim(0)); });
  const Dim longest = g.read_dims(reduce(g, "ReduceMax", lengths, {0}, false)).front();
  const Shape shape = splice(item(g.integer(0)).shape(), 0, 1, {count, longest});
  return stack_loop(g, shape, [&](Value index) { return padded_to(call, item(index), longest); });
}

Operand pad_sequence(Builder& g, const Call& call) {
  const int64_t axis = call.flag("batch_first") ? 0 : 1;
  if (const Operand& list = call["sequences"]; list.is(Operand::Kind::Sequence)) {
    const Value stacked = stacked_items(g, list);
    return move_axis(g, stacked ? stacked : pad_each(g, call, list.value()), 0, axis);
  }
  const Values items = call.tensors("sequences");
  Dim longest = 0;
  for (const Value item : items) longest = max(longest, item.dim(0));
  Values rows;
  for (const Value item : items)
    rows.push_back(padded_to(call, Expr(g, item).to(items.front().dtype()), longest));
  return stack(g, rows, axis);
}

}  // namespace

void register_padding(Registry& registry) {
  registry.add("aten::pad", pad);
  registry.add("aten::_pad_enum", pad_enum);
  registry.add("aten::constant_pad_nd", padding("constant"));
  registry.add("aten::_pad_circular", padding("circular"));
  for (const int spatial : {1, 2, 3}) {
    registry.add(fmt::format("aten::reflection_pad{}d", spatial), padding("reflect"));
    registry.add(fmt::format("aten::replication_pad{}d", spatial), padding("replicate"));
    registry.add(fmt::format("aten::reflection_pad{}d_backward", spatial), padding_backward(true));
    registry.add(fmt::format("aten::replication_pad{}d_backward", spatial),
                 padding_backward(false));
  }
  registry.add("aten::pad_sequence", pad_sequence);
}

}  // namespace symport::nn
