#pragma once

#include "symbolics/aten/nn/expr.h"

namespace symport::nn {

enum class Cell : uint8_t { Lstm, Gru, Tanh, Relu };

// In PyTorch's layout. The biases and the projection may be absent.
struct CellWeights {
  Value input, hidden, input_bias, hidden_bias, projection;
};

// The next state, which is {h}, or {h, c} for an LSTM. `from_input` is the input's share of the
// gates.
Values step_cell(Cell cell, const Expr& from_input, const Values& state,
                 const CellWeights& weights);

// The argument `hx`.
Values initial_state(Cell cell, const Call& call);

}  // namespace symport::nn
