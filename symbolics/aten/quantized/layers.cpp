// The operators of quantized modules, as their float twins on the real values.
// exporter/torch/quantized.h says what a packed weight is here.
#include "symbolics/aten/nn/recurrent_cells.h"
#include "symbolics/aten/quantized/families.h"
#include "symbolics/aten/quantized/grid.h"

namespace symport::quantized {
namespace {

using Arguments = std::vector<std::pair<std::string, Operand>>;

// Of two arguments of one name, the first counts.
Operand call_operator(Builder& g, const Call& caller, const std::string& op,
                      const Arguments& arguments) {
  Model scratch;
  Node& node = scratch.graph().append(op, {});
  node.add_output();
  Signature signature;
  Operands operands;
  for (const auto& [name, operand] : arguments) {
    signature.arguments.push_back(name);
    operands.push_back(operand);
  }
  node.signature = std::make_shared<const Signature>(std::move(signature));
  CallContext context{g, caller.default_float()};
  const Call call(context, node, std::move(operands));
  Operand result = builtin_registry().find(op, {})->symbolic(g, call);
  if (!context.assumptions.empty()) unsupported("it needs {}", context.assumptions.front().text);
  return result;
}

// The float operator on the same arguments, of which it calls the first `first`.
Symbolic twin(std::string op, std::string first, Arguments more = {}) {
  return [=](Builder& g, const Call& call) {
    Arguments arguments{{first, call.at(0)}};
    const Strings& names = call.node().signature->arguments;
    for (size_t i = 1; i < names.size(); ++i) arguments.emplace_back(names[i], call.at(i));
    arguments.insert(arguments.end(), more.begin(), more.end());
    return call_operator(g, call, op, arguments);
  };
}

bool mentions(const Call& call, std::string_view part) {
  return call.name().find(part) != std::string::npos;
}

// Adds the activation that the name speaks of, and rounds to the grid that the arguments give.
Symbolic fused(Symbolic symbolic) {
  return [symbolic = std::move(symbolic)](Builder& g, const Call& call) -> Operand {
    Value y = symbolic(g, call).value();
    if (mentions(call, "linear_leaky_relu")) {
      y = g.op("LeakyRelu", {y}, {{"alpha", call.real("negative_slope")}});
    } else if (mentions(call, "_relu") && !mentions(call, "leaky")) {
      y = g.op("Relu", {y});
    } else if (mentions(call, "_tanh")) {
      y = g.op("Tanh", {y});
    }
    // Scripted code has no trace to tell the grid.
    if (call.node().attributes.has(kQuantized)) return y;
    for (const auto& [scale, zero_point] : {std::pair{"output_scale", "output_zero_point"},
                                            {"Y_scale_i", "Y_zero_point_i"},
                                            {"scale", "zero_point"}}) {
      if (!call.has(zero_point)) continue;
      return Grid::of(g, call[scale], call[zero_point], DType::UInt8).round(g, y);
    }
    return y;
  };
}

// Weights of 16-bit floats meet an input that stays as it is.
Expr round_for(const Operand& packed, const Expr& x, bool reduce_range) {
  if (!Grid::under(packed.items().at(0).value())) return x;
  const bool can_reduce_range = packed.items().at(2).constant() == 1;
  return x.with(round_dynamically(x.builder(), x, reduce_range && can_reduce_range));
}

Expr input_of(Builder& g, const Call& call, const Operand& packed) {
  const Expr x = argument_at(g, call, 0);
  return mentions(call, "dynamic") ? round_for(packed, x, call.flag("reduce_range")) : x;
}

// Moves the steps, which folds, so that the dequantized weight goes straight into its operator.
Value rearranged(Builder& g, Value weight, const std::function<Value(Value)>& change, bool swaps) {
  std::optional<Grid> grid = Grid::under(weight);
  if (!grid) return change(weight);
  if (swaps) grid->axis = 1 - grid->axis;
  return grid->dequantize(g, change(steps_of(weight)));
}

Expr apply_linear(const Expr& x, const Operand& packed) {
  Builder& g = x.builder();
  const auto transposed = [&](Value matrix) { return swap_axes(g, matrix, 0, 1); };
  const Expr y = matmul(x, x.with(rearranged(g, packed.items().at(0).value(), transposed, true)));
  const Value bias = packed.items().at(1).value();
  return bias ? y + bias : y;
}

Operand linear(Builder& g, const Call& call) {
  return apply_linear(input_of(g, call, call["W_prepack"]), call["W_prepack"]);
}

Operand convolution(Builder& g, const Call& call) {
  const Operand& packed = call.has("packed_weight") ? call["packed_weight"] : call["weight"];
  Operands parts = packed.items();
  Arguments arguments{{"input", input_of(g, call, packed)},
                      {"weight", parts.at(0)},
                      {"bias", parts.at(1)},
                      {"groups", parts.at(3)},
                      {"transposed", parts.at(4)}};
  // One axis is packed as two, the first of size 1.
  const bool is_lifted = mentions(call, "1d");
  if (is_lifted) {
    const auto squeezed = [&](Value weight) { return squeeze(g, weight, {2}); };
    arguments[1].second = rearranged(g, parts[0].value(), squeezed, false);
  }
  size_t next = 5;
  for (const char* name : {"stride", "padding", "dilation", "output_padding"}) {
    const Operands& sizes = parts.at(next++).items();
    arguments.emplace_back(name, Operands(sizes.begin() + (is_lifted ? 1 : 0), sizes.end()));
  }
  const Expr y(g, call_operator(g, call, "aten::convolution", arguments).value());
  return call.has("qaccum") ? y + call.tensor("qaccum") : y;
}

Symbolic arithmetic(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) -> Operand {
    if (call.has("out")) unsupported("the argument 'out'");
    return g.op(op, {call.tensor("qa"), call.tensor(call.has("qb") ? "qb" : "b", DType::Float32)});
  };
}

Operand batch_norm(Builder& g, const Call& call) {
  const Arguments statistics{{"running_mean", call["mean"]}, {"running_var", call["var"]}};
  return twin("aten::batch_norm", "input", statistics)(g, call);
}

// Only the rows that are looked up are dequantized.
Expr rows(Builder& g, const Call& call) {
  if (call.flag("pruned_weights")) unsupported("pruned_weights=True");
  const Value indices = call.tensor("indices", DType::Int64);
  const auto part = [&](size_t i) {
    return Expr(g, call["weight"].items().at(i).value()).gather(0, indices);
  };
  return (part(0).to(DType::Float32) - part(2).trailing(1)) * part(1).trailing(1);
}

Operand embedding(Builder& g, const Call& call) { return rows(g, call); }

Operand embedding_bag(Builder& g, const Call& call) {
  Expr looked_up = rows(g, call);
  if (call.has("per_sample_weights")) {
    looked_up = looked_up * argument(g, call, "per_sample_weights").trailing(1);
  }
  if (looked_up.rank() == 3) return looked_up.sum({1});
  const Arguments arguments{{"weight", looked_up},
                            {"indices", iota(g, looked_up.dim(0))},
                            {"offsets", call["offsets"]},
                            {"include_last_offset", call["include_last_offset"]},
                            {"mode", Dim(0)}};
  return call_operator(g, call, "aten::embedding_bag", arguments).items().front();
}

nn::CellWeights cell_weights(const Operand& input, const Operand& hidden, bool reduce_range) {
  const auto part = [](const Operand& packed, size_t i) { return packed.items().at(i).value(); };
  return {part(input, 0), part(hidden, 0), part(input, 1), part(hidden, 1), {}, [=](const Expr& x) {
            return round_for(input, x, reduce_range);
          }};
}

Symbolic single_step(nn::Cell cell) {
  return [cell](Builder& g, const Call& call) {
    return nn::run_cell(g, call, cell, cell_weights(call["w_ih"], call["w_hh"], true));
  };
}

Symbolic network(nn::Cell cell) {
  return [cell](Builder& g, const Call& call) {
    std::vector<nn::CellWeights> weights;
    for (const Operand& each : call["params"].items()) {
      // Its kind, and its tensors, floats, integers and packed weights.
      const Operands& state = each.items();
      const Operands& packed = state.at(4).items();
      if (packed.size() != 2) unsupported("a recurrent layer that is not quantized dynamically");
      const Operands& flags = state[3].items();
      weights.push_back(
          cell_weights(packed[0], packed[1], !flags.empty() && flags[0].constant() == 1));
    }
    return nn::run_network(g, call, cell, weights);
  };
}

}  // namespace

void register_layers(Registry& registry) {
  const auto add = [&](std::initializer_list<std::string> names, const Symbolic& symbolic) {
    for (const std::string& name : names) registry.add("quantized::" + name, fused(symbolic));
  };
  add({"linear", "linear_relu", "linear_leaky_relu", "linear_tanh", "linear_dynamic",
       "linear_relu_dynamic", "linear_dynamic_fp16", "linear_relu_dynamic_fp16"},
      linear);
  add({"conv2d_add", "conv2d_add_relu"}, convolution);
  for (const std::string axes : {"1d", "2d", "3d"}) {
    add({"conv" + axes, "conv" + axes + "_relu", "conv" + axes + "_dynamic",
         "conv_transpose" + axes, "conv_transpose" + axes + "_dynamic"},
        convolution);
    add({"batch_norm" + axes, "batch_norm" + axes + "_relu"}, batch_norm);
    registry.add("aten::quantized_max_pool" + axes, twin("aten::max_pool" + axes, "self"));
  }
  add({"batch_norm", "batch_norm_relu"}, batch_norm);
  registry.add("aten::quantized_batch_norm", fused(batch_norm));
  add({"layer_norm"}, twin("aten::layer_norm", "input"));
  add({"group_norm"}, twin("aten::group_norm", "input"));
  add({"instance_norm"},
      twin("aten::instance_norm", "input", {{"use_input_stats", Operand::boolean(true)}}));

  add({"add", "add_relu", "add_scalar", "add_scalar_relu"}, arithmetic("Add"));
  add({"mul", "mul_relu", "mul_scalar", "mul_scalar_relu"}, arithmetic("Mul"));
  add({"matmul"}, arithmetic("MatMul"));
  add({"cat", "cat_relu"}, twin("aten::cat", "tensors"));
  for (const std::string name :
       {"celu", "clamp", "elu", "hardswish", "leaky_relu", "max_pool1d", "max_pool2d", "prelu",
        "relu6", "sigmoid", "softmax", "threshold"}) {
    add({name}, twin("aten::" + name, "self"));
  }
  add({"embedding_byte", "embedding_4bit"}, embedding);
  add({"embedding_bag_byte", "embedding_bag_4bit"}, embedding_bag);

  registry.add("aten::quantized_lstm", network(nn::Cell::Lstm));
  registry.add("aten::quantized_gru", network(nn::Cell::Gru));
  registry.add("quantized::quantized_lstm_cell_dynamic", single_step(nn::Cell::Lstm));
  registry.add("quantized::quantized_gru_cell_dynamic", single_step(nn::Cell::Gru));
  registry.add("quantized::quantized_rnn_tanh_cell_dynamic", single_step(nn::Cell::Tanh));
  registry.add("quantized::quantized_rnn_relu_cell_dynamic", single_step(nn::Cell::Relu));
}

}  // namespace symport::quantized
