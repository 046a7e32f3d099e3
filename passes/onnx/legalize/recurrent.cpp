// RNN, GRU and LSTM: as loops for float64, and in the layout and at the sizes that ONNX Runtime
// takes.
#include "passes/onnx/legalize/compositions.h"
#include "passes/onnx/targets/target.h"

namespace symport::legal {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kHidden, kCell, kPeepholes };

Values time_first(const Site& s) {
  Values inputs = s.node.inputs();
  for (const size_t input : {kX, kHidden, kCell}) {
    if (s.has(input)) inputs[input] = swap_axes(s.g, s[input], 0, 1);
  }
  Values outputs = s.again(inputs, s.without({"layout"}));
  for (Value& output : outputs) output = move_axis(s.g, output, -2, 0);
  return outputs;
}

// ONNX Runtime's GRU and LSTM end the process on an empty batch. Packed sequences never are one.
bool may_lack_sequences(const Site& s) {
  return !s.node.is("RNN") && !s.has(kLengths) && has_rank(s[kX], 3) &&
         !provably_less(0, s[kX].dim(1));
}

// The layer below's result with that batch, of which x is the start; or absent.
Value uncut_result(Builder& g, Value x, const Dim& batch) {
  const Node* squeezing = x.producer("Squeeze");
  const Node* cut = squeezing ? squeezing->input(0).producer("Slice") : nullptr;
  const Value y = cut ? cut->input(0) : Value();
  const bool is_start = y && (y.producer("GRU") || y.producer("LSTM")) &&
                        y.shape() == Shape{x.dim(0), 1, batch, x.dim(2)} &&
                        cut->input(1).as_dims() == Shape{0} && !cut->input(4);
  return is_start ? squeeze(g, y, {1}) : Value();
}

Values with_one_sequence_at_least(const Site& s) {
  const Dim& batch = s[kX].dim(1);
  Values inputs = s.node.inputs();
  for (const size_t input : {kX, kHidden, kCell}) {
    if (!s.has(input)) continue;
    const Value uncut = uncut_result(s.g, s[input], max(batch, 1));
    // tract takes no Pad by a computed amount.
    inputs[input] = uncut ? uncut : Value(s[input].padded(1, 0, 1).narrow(1, 0, max(batch, 1)));
  }
  Values outputs = s.again(inputs);
  for (Value& output : outputs) output = slice(s.g, output, -2, 0, batch);
  return outputs;
}

// Zeros are the default, but tract and OpenCV do not cope without them.
bool lacks_state(const Site& s) {
  return has_rank(s[kX], 3) && (!s.has(kHidden) || (s.node.is("LSTM") && !s.has(kCell)));
}

Values with_initial_state(const Site& s) {
  Values inputs = s.node.inputs();
  inputs.resize(std::max<size_t>(inputs.size(), 1 + (s.node.is("LSTM") ? kCell : kHidden)));
  const Shape shape{s[kR].dim(0), s[kX].dim(1), s[kR].dim(2)};
  const std::optional<Ints> sizes = constant_sizes(shape);
  const Value zeros = sizes ? s.g.constant(Tensor::from_reals(
                                  s[kX].dtype(), *sizes, Reals(product(shape).constant_term())))
                            : full(s.g, shape, 0, s[kX].dtype());
  for (size_t input = kHidden; input < std::min<size_t>(inputs.size(), kPeepholes); ++input) {
    if (!inputs[input]) inputs[input] = zeros;
  }
  return s.again(inputs);
}

class Direction {
 public:
  Direction(const Site& s, int64_t index) : s_(s), index_(index), size_(s[kR].dim(2)) {}

  // Gives the hidden values at every step, then the last state, each with an axis for direction.
  Values run(bool is_reversed) const {
    const Expr inputs = affine(s_[kX], kW);
    const Dim& steps = s_[kX].dim(0);
    const Shape state_shape{s_[kX].dim(1), size_};
    Values initial;
    for (size_t input = kHidden; input <= (s_.node.is("LSTM") ? kCell : kHidden); ++input) {
      initial.push_back(s_.has(input) ? own(input) : full(s_.g, state_shape, 0, inputs.dtype()));
    }
    const auto step = [&](Value done, const Values& state) -> Builder::Iteration {
      const Expr time =
          is_reversed ? number(s_.g, steps - 1, DType::Int64) - done : inputs.with(done);
      Values next = advance(inputs.gather(0, time), state);
      if (!s_.has(kLengths)) return {next, {}, {next[0]}};
      const Expr is_running = (time < s_[kLengths]).unsqueeze({1});
      const Value shown = where(is_running, next[0], 0);
      for (size_t i = 0; i < next.size(); ++i) {
        next[i] = where(is_running, next[i], state[i]);
      }
      return {next, {}, {shown}};
    };
    Values results = s_.g.loop(s_.g.dim(steps), {}, initial, step);
    const Value all_steps = results.back();
    results.pop_back();
    results.insert(results.begin(), is_reversed ? inputs.with(all_steps).flip(0) : all_steps);
    for (Value& result : results) result = unsqueeze(s_.g, result, {result.rank() - 2});
    return results;
  }

 private:
  Expr own(size_t input) const { return s_[input].select(0, index_); }

  Expr part(const Expr& x, const Dim& width, int64_t index) const {
    return x.slice(-1, width * index, width * (index + 1));
  }

  Expr affine(const Expr& x, Input weight) const {
    const Expr y = matmul(x, own(weight).transposed());
    return s_.has(kBias) ? y + part(own(kBias), s_[kR].dim(1), weight == kR) : y;
  }

  Expr activated(const Expr& x, size_t which, const Strings& defaults) const {
    if (!s_.attributes.has("activations")) return x.apply(defaults[which]);
    return x.apply(s_.attributes.texts("activations").at(index_ * defaults.size() + which));
  }

  Values advance(const Expr& input, const Values& state) const {
    const Expr hidden = input.with(state[0]);
    const Expr memory = affine(hidden, kR);
    if (s_.node.is("RNN")) return {activated(input + memory, 0, {"Tanh"})};
    const Strings names =
        s_.node.is("GRU") ? Strings{"Sigmoid", "Tanh"} : Strings{"Sigmoid", "Tanh", "Tanh"};
    const auto gate = [&](int64_t index, size_t activation = 0) {
      return activated(part(input + memory, size_, index), activation, names);
    };
    if (s_.node.is("LSTM")) {
      const Expr cell = gate(2) * state[1] + gate(0) * gate(3, 1);
      return {gate(1) * activated(cell, 2, names), cell};
    }
    const Expr recalled = s_.flag("linear_before_reset")
                              ? gate(1) * part(memory, size_, 2)
                              : part(affine(gate(1) * hidden, kR), size_, 2);
    const Expr fresh = activated(part(input, size_, 2) + recalled, 1, names);
    return {fresh + gate(0) * (hidden - fresh)};
  }

  const Site& s_;
  int64_t index_;
  Dim size_;
};

Values recurrent_layer(const Site& s) {
  if (s.flag("layout")) return time_first(s);
  if (has_kernel(s.node, s[kX].dtype(), s.opset))
    return may_lack_sequences(s) ? with_one_sequence_at_least(s) : with_initial_state(s);
  // No PyTorch layer has these.
  if (s.has(kPeepholes) || s.flag("input_forget") || s.attributes.has("clip") ||
      s.attributes.has("activation_alpha") || s.attributes.has("activation_beta")) {
    return {};
  }
  const std::string way = s.attributes.text("direction", "forward");
  Values results = Direction(s, 0).run(way == "reverse");
  if (way != "bidirectional") return results;
  const Values backward = Direction(s, 1).run(true);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = concat(s.g, {results[i], backward[i]}, -3);
  return results;
}

}  // namespace

void add_recurrent(Compositions& all) {
  all["GRU"] = all["LSTM"] = all["RNN"] = {
      recurrent_layer,
      [](const Site& s) { return s.flag("layout") || may_lack_sequences(s) || lacks_state(s); }};
}

// Such a runtime computes on past a sequence's end, where the results should be zeros.
void expose_ignored_lengths(Model& model, int opset) {
  const auto has_lengths = [](const Node& node) {
    return (node.is("GRU") || node.is("LSTM") || node.is("RNN")) && node.input(kLengths) &&
           has_rank(node.input(kX), 3) && node.attributes.integer("layout", 0) == 0;
  };
  if (Target::of(model) || !find_node(model.graph(), has_lengths)) return;
  replace_once(model, opset, [&](const Site& s) -> Values {
    if (!has_lengths(s.node)) return {};
    Types types;
    for (const Value output : s.node.outputs()) types.push_back(output.type());
    Values results = s.g.typed_op(s.node.op(), s.node.inputs(), s.attributes, types).outputs();
    const Expr is_short = (s[kLengths].like(s[kX].dim(0)) > s[kLengths]).unsqueeze({1});
    const Expr last = abs(s[kX].with(results[0]).slice(0, -1));
    const Expr stray = where(is_short, last, 0).sum(all_axes(4));
    const Expr offset = where(stray > 0, kNaN, stray.like(0));
    for (Value& result : results) result = offset.with(result) - offset;
    return results;
  });
}

}  // namespace symport::legal
