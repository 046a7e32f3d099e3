#include "symbolics/aten/nn/recurrent_cells.h"

#include "symbolics/aten/nn/families.h"

namespace symport::nn {
namespace {

Expr gate(const Expr& gates, int64_t index, int64_t count) {
  const Dim width = floor_div(gates.dim(-1), count);
  return gates.narrow(-1, width * index, width);
}

Values step_lstm(const Expr& gates, Value memory, Value projection) {
  const auto opened = [&](int64_t index) { return sigmoid(gate(gates, index, 4)); };
  const Expr next_memory = opened(1) * memory + opened(0) * tanh(gate(gates, 2, 4));
  const Expr hidden = opened(3) * tanh(next_memory);
  return {projection ? linear(hidden, projection, {}) : hidden, next_memory};
}

Expr step_gru(const Expr& from_input, const Expr& from_hidden, const Expr& hidden) {
  const auto opened = [&](int64_t index) {
    return sigmoid(gate(from_input + from_hidden, index, 3));
  };
  const Expr candidate = tanh(gate(from_input, 2, 3) + opened(0) * gate(from_hidden, 2, 3));
  return (hidden - candidate) * opened(1) + candidate;
}

Symbolic single_step(Cell cell) {
  return [=](Builder& g, const Call& call) -> Operand {
    const CellWeights weights{call.tensor("w_ih"),
                              call.tensor("w_hh"),
                              call.optional_tensor("b_ih"),
                              call.optional_tensor("b_hh"),
                              {}};
    return run_cell(g, call, cell, weights);
  };
}

}  // namespace

Values step_cell(Cell cell, const Expr& from_input, const Values& state,
                 const CellWeights& weights) {
  const Expr hidden = from_input.with(state.front());
  const Expr from_hidden = weights.from_hidden(hidden);
  if (cell == Cell::Lstm)
    return step_lstm(from_input + from_hidden, state.at(1), weights.projection);
  if (cell == Cell::Gru) return {step_gru(from_input, from_hidden, hidden)};
  return {(from_input + from_hidden).apply(cell == Cell::Tanh ? "Tanh" : "Relu")};
}

Operand run_cell(Builder& g, const Call& call, Cell cell, const CellWeights& weights) {
  const Expr from_input = weights.from_input(argument(g, call, "input"));
  const Values state = step_cell(cell, from_input, initial_state(cell, call), weights);
  return cell == Cell::Lstm ? Operand(state) : Operand(state.front());
}

Values initial_state(Cell cell, const Call& call) {
  return cell == Cell::Lstm ? call.tensors("hx") : Values{call.tensor("hx")};
}

void register_recurrent_cells(Registry& registry) {
  registry.add("aten::lstm_cell", single_step(Cell::Lstm));
  registry.add("aten::gru_cell", single_step(Cell::Gru));
  registry.add("aten::rnn_tanh_cell", single_step(Cell::Tanh));
  registry.add("aten::rnn_relu_cell", single_step(Cell::Relu));
}

}  // namespace symport::nn
