// RNN, GRU and LSTM.
#include <ATen/ATen.h>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kHidden, kCell, kPeepholes };

// One direction of a layer.
class Direction {
 public:
  Direction(const Arguments& in, int64_t index, const Strings& default_activations)
      : in_(in), index_(index), recurrence_(weight(kR)), activations_(default_activations) {
    const int64_t gates = recurrence_.size(0);
    bias_ = in.has(kBias) ? weight(kBias).reshape({2, gates})
                          : at::zeros({2, gates}, recurrence_.options());
    if (in.attributes.has("activations")) {
      const Strings& names = in.attributes.texts("activations");
      for (size_t i = 0; i < activations_.size(); ++i) {
        activations_[i] = names.at(index * activations_.size() + i);
      }
    }
    for (const std::string& name : activations_) {
      if (name != "Sigmoid" && name != "Tanh" && name != "Relu") {
        fail("the reference kernel does not take the activation '{}'", name);
      }
    }
  }

  at::Tensor project(In x) const { return at::linear(x, weight(kW), bias_[0]); }

  // A state is the hidden values, and for an LSTM the cell.
  AtenTensors simple_step(In input, const AtenTensors& state) const {
    return {gate(0, input + recur(state[0], 0, 1))};
  }

  AtenTensors gated_step(In input, const AtenTensors& state) const {
    In hidden = state[0];
    const int64_t size = hidden.size(1);
    const AtenTensors gates =
        gate(0, input.narrow(1, 0, 2 * size) + recur(hidden, 0, 2)).chunk(2, 1);
    In update = gates[0];
    In reset = gates[1];
    const at::Tensor memory =
        in_.flag("linear_before_reset") ? reset * recur(hidden, 2, 1) : recur(reset * hidden, 2, 1);
    return {(1 - update) * gate(1, input.narrow(1, 2 * size, size) + memory) + update * hidden};
  }

  AtenTensors lstm_step(In input, const AtenTensors& state) const {
    const AtenTensors sums = (input + recur(state[0], 0, 4)).chunk(4, 1);
    const auto peeking = [&](int64_t part, In cell) {
      if (!in_.has(kPeepholes)) return gate(0, sums[part]);
      return gate(0, sums[part] + weight(kPeepholes).chunk(3)[part] * cell);
    };
    const at::Tensor admit = peeking(0, state[1]);
    const at::Tensor retain = in_.flag("input_forget") ? 1 - admit : peeking(2, state[1]);
    const at::Tensor cell = retain * state[1] + admit * gate(1, sums[3]);
    return {peeking(1, cell) * activate(activations_[2], cell, 0, 0), cell};
  }

 private:
  at::Tensor weight(Input input) const { return at_least_float(in_[input][index_]); }

  at::Tensor recur(In hidden, int64_t first_gate, int64_t gates) const {
    const int64_t size = recurrence_.size(1);
    return at::linear(hidden, recurrence_.narrow(0, first_gate * size, gates * size),
                      bias_[1].narrow(0, first_gate * size, gates * size));
  }

  at::Tensor gate(size_t activation, In x) const {
    const double limit = in_.real("clip", INFINITY);
    return activate(activations_[activation], std::isinf(limit) ? x : x.clamp(-limit, limit), 0, 0);
  }

  const Arguments& in_;
  int64_t index_;
  at::Tensor recurrence_;
  at::Tensor bias_;
  Strings activations_;
};

struct Cell {
  AtenTensors (Direction::*step)(In, const AtenTensors&) const;
  Strings activations;
  size_t states = 1;
};

// Gives the hidden values at every step, then the last state.
AtenTensors run_direction(const Arguments& in, const Cell& cell, int64_t index, bool is_reversed) {
  const Direction direction(in, index, cell.activations);
  const bool batch_first = in.flag("layout");
  const at::Tensor inputs =
      direction.project(at_least_float(batch_first ? in[kX].transpose(0, 1) : in[kX]));
  const int64_t steps = inputs.size(0);
  const Ints state_sizes{inputs.size(1), in[kR].size(2)};
  AtenTensors state;
  for (size_t input = kHidden; input < kHidden + cell.states; ++input) {
    state.push_back(in.has(input) ? at_least_float(in[input].select(batch_first, index))
                                  : at::zeros(state_sizes, inputs.options()));
    if (state.back().sizes() != state_sizes) fail("an initial state does not fit the input");
  }
  const at::Tensor lengths = in.optional(kLengths);
  if (lengths.defined() && ((lengths < 0) | (lengths > steps)).any().item<bool>()) {
    fail("a length is out of range");
  }

  const at::Tensor outputs = at::zeros({steps, state_sizes[0], state_sizes[1]}, inputs.options());
  for (int64_t done = 0; done < steps; ++done) {
    const int64_t time = is_reversed ? steps - 1 - done : done;
    AtenTensors next = (direction.*cell.step)(inputs[time], state);
    outputs[time].copy_(next[0]);
    if (lengths.defined()) {
      const at::Tensor has_ended = (lengths <= time).unsqueeze(1);
      outputs[time].masked_fill_(has_ended, 0);
      for (size_t i = 0; i < next.size(); ++i) next[i] = at::where(has_ended, state[i], next[i]);
    }
    state = std::move(next);
  }
  state.insert(state.begin(), outputs);
  return state;
}

Results run_layer(const Arguments& in, const Cell& cell) {
  const std::string way = in.attributes.text("direction", "forward");
  std::vector<AtenTensors> directions{run_direction(in, cell, 0, way == "reverse")};
  if (way == "bidirectional") directions.push_back(run_direction(in, cell, 1, true));
  AtenTensors results;
  for (size_t output = 0; output <= cell.states; ++output) {
    AtenTensors parts;
    for (const AtenTensors& direction : directions) parts.push_back(direction[output]);
    const at::Tensor stacked = at::stack(parts, -3).to(in[kX].scalar_type());
    results.push_back(in.flag("layout") ? stacked.movedim(-2, 0) : stacked);
  }
  return results;
}

}  // namespace

void add_recurrent(Kernels& kernels) {
  const auto add = [&](const char* op, const Cell& cell) {
    kernels[op] = {[cell](const Arguments& in) { return run_layer(in, cell); },
                   same_type({kX, kW, kR, kBias, kHidden, kCell, kPeepholes})};
  };
  add("RNN", {&Direction::simple_step, {"Tanh"}});
  add("GRU", {&Direction::gated_step, {"Sigmoid", "Tanh"}});
  add("LSTM", {&Direction::lstm_step, {"Sigmoid", "Tanh", "Tanh"}, 2});
}

}  // namespace symport::reference
