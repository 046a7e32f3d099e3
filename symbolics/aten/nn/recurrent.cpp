
#include "ir/formulas.h"
#include "symbolics/aten/nn/dropout.h"
#include "symbolics/aten/nn/families.h"
#include "symbolics/aten/nn/packing.h"
#include "symbolics/aten/nn/recurrent_cells.h"

namespace symport::nn {
namespace {

struct Layer {
  Cell cell;
  std::vector<CellWeights> directions;
  Values state;   // each [directions, batch, width]; absent for zeros
  Value lengths;  // absent unless the input is packed
};

struct LayerResult {
  Expr output;  // [time, batch, directions * width], with zeros past each length
  Values state;
};

// The directions' weights as one tensor, with the gates in ONNX's order.
Expr stacked(Builder& g, const Layer& layer, Value CellWeights::* which) {
  Values parts;
  for (const CellWeights& weights : layer.directions) parts.push_back(weights.*which);
  const Expr all(g, stack(g, parts, 0));
  if (layer.cell != Cell::Lstm && layer.cell != Cell::Gru) return all;
  const Ints order = layer.cell == Cell::Lstm ? Ints{0, 3, 1, 2} : Ints{1, 0, 2};
  const Expr by_gate = all.split(1, {std::ssize(order), floor_div(all.dim(1), std::ssize(order))});
  return by_gate.gather(1, g.integers(order)).reshape(all.shape());
}

LayerResult run_operator(const Call& call, const Expr& x, const Layer& layer) {
  Builder& g = x.builder();
  const size_t directions = layer.directions.size();
  const CellWeights& first = layer.directions.front();
  Attributes attributes{{"hidden_size", call.fix(first.hidden.dim(1))}};
  if (directions == 2) attributes.set({"direction", std::string("bidirectional")});
  if (layer.cell == Cell::Gru) attributes.set({"linear_before_reset", 1});
  if (layer.cell == Cell::Relu) attributes.set({"activations", Strings(directions, "Relu")});

  const auto all = [&](Value CellWeights::* which) { return stacked(g, layer, which); };
  Value bias;
  if (first.input_bias)
    bias = join({all(&CellWeights::input_bias), all(&CellWeights::hidden_bias)}, 1);
  Values inputs{x, all(&CellWeights::input), all(&CellWeights::hidden), bias,
                layer.lengths ? cast(g, layer.lengths, DType::Int32) : Value()};
  inputs.insert(inputs.end(), layer.state.begin(), layer.state.end());
  const char* op = layer.cell == Cell::Lstm ? "LSTM" : layer.cell == Cell::Gru ? "GRU" : "RNN";
  const Values results = g.op(op, inputs, attributes, Outputs{1 + layer.state.size()});
  const Expr y = x.with(results.front());
  return {directions == 1 ? y.squeeze({1}) : y.permute({0, 2, 1, 3}).merged(2, 3),
          {results.begin() + 1, results.end()}};
}

// The final state of one direction, and then its outputs.
Values loop_over_time(const Expr& x, const Layer& layer, int64_t direction) {
  Builder& g = x.builder();
  const CellWeights& weights = layer.directions[direction];
  const Expr from_input = weights.from_input(x);
  const Shape widths{weights.hidden.dim(1), floor_div(weights.hidden.dim(0), 4)};
  Values initial;
  for (size_t i = 0; i < layer.state.size(); ++i) {
    const Shape shape{x.dim(1), widths[i]};
    initial.push_back(layer.state[i] ? g.with_shape(select(g, layer.state[i], 0, direction), shape)
                                     : full(g, shape, 0, x.dtype()));
  }
  const Expr last = number(g, x.dim(0) - 1, DType::Int64);
  const Value lengths = layer.lengths ? unsqueeze(g, layer.lengths, {1}) : Value();
  Values results = g.loop(g.dim(x.dim(0)), {}, initial, [&](Value index, const Values& state) {
    const Expr time = direction == 0 ? x.with(index) : last - index;
    Values next = step_cell(layer.cell, from_input.gather(0, time), state, weights);
    if (!lengths) return Builder::Iteration{next, {}, {next.front()}};
    const Expr is_running = time < lengths;
    const Value output = where(is_running, next.front(), 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(is_running, next[i], state[i]);
    return Builder::Iteration{next, {}, {output}};
  });
  if (direction == 1) results.back() = x.with(results.back()).flip(0);
  return results;
}

LayerResult run_loops(const Expr& x, const Layer& layer) {
  Builder& g = x.builder();
  std::vector<Values> parts(layer.state.size() + 1);
  for (int64_t direction = 0; direction < std::ssize(layer.directions); ++direction) {
    const Values results = loop_over_time(x, layer, direction);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(results[i]);
  }
  LayerResult result{x.with(concat(g, parts.back(), 2)), {}};
  for (size_t i = 0; i < layer.state.size(); ++i) result.state.push_back(stack(g, parts[i], 0));
  return result;
}

std::vector<CellWeights> read_weights(const Call& call) {
  const int64_t cells = call.integer("num_layers") * (call.flag("bidirectional") ? 2 : 1);
  const Values flat = call.tensors("params");
  const bool has_biases = call.flag("has_biases");
  const bool has_projection = std::ssize(flat) / cells % 2 == 1;
  std::vector<CellWeights> all(cells);
  size_t next = 0;
  const auto take = [&](bool is_there) { return is_there ? flat.at(next++) : Value(); };
  for (CellWeights& weights : all) {
    weights = {take(true), take(true), take(has_biases), take(has_biases), take(has_projection)};
  }
  return all;
}

// The output of the last layer and then the final states, for a [time, batch, features] input.
Values run_layers(Cell cell, const Call& call, const std::vector<CellWeights>& weights, Expr x,
                  Value lengths) {
  const int64_t count = call.integer("num_layers");
  const int64_t directions = call.flag("bidirectional") ? 2 : 1;
  const Values initial = initial_state(cell, call);
  // The standard operators cannot project or round, and runtimes have them for float32 only.
  const bool needs_loop =
      weights.front().projection || weights.front().round || x.dtype() == DType::Float64;

  std::vector<Values> finals(initial.size());
  for (int64_t i = 0; i < count; ++i) {
    const auto first = weights.begin() + i * directions;
    Layer layer{cell, {first, first + directions}, {}, lengths};
    for (const Value state : initial) {
      // The modules make a state of zeros when the user gives none, which is also ONNX's default.
      layer.state.push_back(is_zeros(state) ? Value()
                                            : x.with(state).narrow(0, i * directions, directions));
    }
    if (i > 0 && call.flag("train")) x = drop(x, call.real("dropout"));
    const LayerResult result = needs_loop ? run_loops(x, layer) : run_operator(call, x, layer);
    x = result.output;
    for (size_t j = 0; j < finals.size(); ++j) finals[j].push_back(result.state[j]);
  }
  Values results{x};
  for (const Values& layers : finals) results.push_back(concat(x.builder(), layers, 0));
  return results;
}

Operand run_padded(Builder& g, const Call& call, Cell cell,
                   const std::vector<CellWeights>& weights) {
  const int64_t time_axis = call.flag("batch_first") ? 1 : 0;
  Values results =
      run_layers(cell, call, weights, argument(g, call, "input").move_axis(time_axis, 0), {});
  results.front() = move_axis(g, results.front(), 0, time_axis);
  return results;
}

Operand run_packed(Builder& g, const Call& call, Cell cell,
                   const std::vector<CellWeights>& weights) {
  const Expr data = argument(g, call, "data");
  const Packing packing = Packing::from_batch_sizes(argument(g, call, "batch_sizes"));
  Expr padded = packing.source_of(data);
  if (!padded.is_present()) padded = packing.unpack(data, packing.longest(), data.like(0));
  Values results = run_layers(cell, call, weights, padded, packing.lengths());
  const Expr packed = packing.pack(data.with(results.front()));
  results.front() = g.with_shape(packed, {data.dim(0), packed.dim(1)});
  return results;
}

Symbolic network(Cell cell) {
  return
      [=](Builder& g, const Call& call) { return run_network(g, call, cell, read_weights(call)); };
}

}  // namespace

Operand run_network(Builder& g, const Call& call, Cell cell,
                    const std::vector<CellWeights>& weights) {
  return (call.has("batch_sizes") ? run_packed : run_padded)(g, call, cell, weights);
}

void register_recurrent(Registry& registry) {
  registry.add("aten::lstm", network(Cell::Lstm));
  registry.add("aten::gru", network(Cell::Gru));
  registry.add("aten::rnn_tanh", network(Cell::Tanh));
  registry.add("aten::rnn_relu", network(Cell::Relu));
}

}  // namespace symport::nn
