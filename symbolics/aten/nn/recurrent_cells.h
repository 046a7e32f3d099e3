#pragma once

#include "symbolics/arguments.h"
#include "symbolics/aten/nn/linear.h"

namespace symport::nn {

enum class Cell : uint8_t { Lstm, Gru, Tanh, Relu };

// In PyTorch's layout. The biases and the projection may be absent.
struct CellWeights {
  Value input, hidden, input_bias, hidden_bias, projection;
  // What dynamic quantization does to a tensor before it meets a weight.
  std::function<Expr(const Expr&)> round = {};

  Expr from_input(const Expr& x) const { return linear(round ? round(x) : x, input, input_bias); }
  Expr from_hidden(const Expr& h) const {
    return linear(round ? round(h) : h, hidden, hidden_bias);
  }
};

// The next state, which is {h}, or {h, c} for an LSTM. `from_input` is the input's share of the
// gates.
Values step_cell(Cell cell, const Expr& from_input, const Values& state,
                 const CellWeights& weights);

// A call of a cell, and one of a whole network, with these weights in place of its own.
Operand run_cell(Builder& g, const Call& call, Cell cell, const CellWeights& weights);
Operand run_network(Builder& g, const Call& call, Cell cell,
                    const std::vector<CellWeights>& weights);

// The argument `hx`.
Values initial_state(Cell cell, const Call& call);

}  // namespace symport::nn
