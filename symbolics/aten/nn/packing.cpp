#include "symbolics/aten/nn/packing.h"

#include "symbolics/aten/nn/families.h"

namespace symport::nn {
namespace {

// Null unless the value comes from this operator, perhaps through copies.
const Node* made_by(Value value, std::string_view op) {
  while (const Node* copy = value.producer("Identity")) value = copy->input(0);
  return value.producer(op);
}

Dim first_of(const Expr& counts) {
  return read_count(counts.gather(0, counts.builder().integers({0})));
}

// The lengths from which Packing::batch_sizes made this tensor; or absent.
Value lengths_behind(Value batch_sizes) {
  const Node* sum = made_by(batch_sizes, "ReduceSum");
  if (!sum || !sum->origin || sum->origin->op != "aten::_pack_padded_sequence") return {};
  const Node* count = sum->input(0).producer("Cast");
  const Node* mask = count ? count->input(0).producer("Less") : nullptr;
  return mask ? mask->input(1) : Value();
}

// Whether this is the output of a recurrent operator, which writes zeros past these lengths.
bool has_zero_padding(Value padded, Value lengths) {
  if (const Node* merge = padded.producer("Reshape")) {
    const Node* swap = merge->input(0).producer("Transpose");
    if (!swap || swap->attributes.integers("perm") != Ints{0, 2, 1, 3}) return false;
    padded = swap->input(0);
  } else if (const Node* squeeze = padded.producer("Squeeze")) {
    padded = squeeze->input(0);
  }
  const Node* node = padded.producer();
  if (!node || !(node->is("LSTM") || node->is("GRU") || node->is("RNN"))) return false;
  const Node* narrowing = node->input(4) ? node->input(4).producer("Cast") : nullptr;
  return padded == node->output() && narrowing && narrowing->input(0) == lengths;
}

Operand pack_padded_sequence(Builder& g, const Call& call) {
  const Expr input = argument(g, call, "input");
  const Expr padded = call.flag("batch_first") ? input.move_axis(0, 1) : input;
  const Value lengths = g.with_shape(call.tensor("lengths", DType::Int64), {padded.dim(1)});
  const Packing packing = Packing::from_lengths({g, lengths});
  const Expr batch_sizes = packing.batch_sizes();
  // The modules read the size of the batch here. The builder will give them this same node.
  if (const Value first = batch_sizes.select(0, 0); !first.as_dims())
    first.set_dims({padded.dim(1)});
  return Values{packing.pack(padded), batch_sizes};
}

Operand pad_packed_sequence(Builder& g, const Call& call) {
  const Expr data = argument(g, call, "data");
  const Packing packing = Packing::from_batch_sizes(argument(g, call, "batch_sizes"));
  const Dim total = call.size("total_length");
  const Dim time = provably_less_equal(total, 0) ? packing.longest() : total;
  const Expr padded =
      packing.unpack(data, time, data.with(call.tensor("padding_value", data.dtype())));
  return Values{call.flag("batch_first") ? padded.move_axis(0, 1) : padded, packing.lengths()};
}

Operand pack_padded_sequence_backward(Builder& g, const Call& call) {
  const Expr grad = argument(g, call, "grad");
  const bool batch_first = call.flag("batch_first");
  const Dim time = call.sizes("input_size").at(batch_first ? 1 : 0);
  const Expr padded =
      Packing::from_batch_sizes(argument(g, call, "batch_sizes")).unpack(grad, time, grad.like(0));
  return batch_first ? padded.move_axis(0, 1) : padded;
}

}  // namespace

Packing Packing::from_lengths(const Expr& lengths) { return {lengths, first_of(lengths)}; }

Packing Packing::from_batch_sizes(const Expr& batch_sizes) {
  if (const Value lengths = lengths_behind(batch_sizes))
    return {batch_sizes.with(lengths), batch_sizes.dim(0)};
  const Expr items = counting(batch_sizes.builder(), first_of(batch_sizes));
  return {(items < batch_sizes.trailing(1)).to(DType::Int64).sum({0}), batch_sizes.dim(0)};
}

Expr Packing::mask(const Dim& time) const {
  return counting(lengths_.builder(), time).trailing(1) < lengths_;
}

Expr Packing::batch_sizes() const { return mask().to(DType::Int64).sum({1}); }

// [rows, 2]: the step and the sequence of each row.
Expr Packing::places() const { return mask().apply("NonZero").transposed(); }

Expr Packing::pack(const Expr& padded) const {
  return padded.with(padded.builder().op("GatherND", {padded, places()}));
}

Expr Packing::source_of(const Expr& data) const {
  const Node* gather = made_by(data, "GatherND");
  return data.with(gather && gather->input(1) == Value(places()) ? gather->input(0) : Value());
}

Expr Packing::unpack(const Expr& data, const Dim& time, const Expr& padding) const {
  Builder& g = data.builder();
  const Expr source = source_of(data);
  if (!source.is_present()) {
    const Shape shape = joined({time, lengths_.dim(0)}, sizes_between(data, 1, data.rank()));
    return data.with(g.op("ScatterND", {padding.expand(shape), places(), data}));
  }
  const Dim missing = time == longest_ ? 0 : max(time - source.dim(0), 0);
  const Expr padded = source.padded(0, 0, missing).narrow(0, 0, time);
  if (has_zero_padding(source, lengths_) && padding.literal() == 0) return padded;
  return where(mask(time).trailing(source.rank() - 2), padded, padding);
}

void register_packing(Registry& registry) {
  registry.add("aten::_pack_padded_sequence", pack_padded_sequence);
  registry.add("aten::_pad_packed_sequence", pad_packed_sequence);
  registry.add("aten::_pack_padded_sequence_backward", pack_padded_sequence_backward);
}

}  // namespace symport::nn
