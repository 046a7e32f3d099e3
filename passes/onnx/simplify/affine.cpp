// A scale and a shift for each channel, folded into the weights of the layer before them.
#include <algorithm>
#include <cmath>

#include "ir/ops.h"
#include "passes/onnx/simplify/match.h"
#include "passes/onnx/simplify/rules.h"

namespace symport::simplify {
namespace {

// A Conv, ConvTranspose or Gemm whose weights are its own.
struct Layer {
  const Node* node;
  int64_t channel_axis;  // of the weight
  int64_t channels;
};

std::optional<Layer> as_layer(Value value) {
  const Node* node = made_only_for_user(value);
  if (!node || !(node->is("Conv") || node->is("ConvTranspose") || node->is("Gemm"))) return {};
  // In half precision the scaled weights would be rounded visibly, or overflow.
  if (value.dtype() != DType::Float32 && value.dtype() != DType::Float64) return {};
  const Attributes& attributes = node->attributes;
  if (attributes.real("beta", 1) != 1) return {};
  const Value weight = node->input(1);
  const Value bias = node->input(2);
  if (!weight.constant() || weight.uses().size() != 1) return {};
  const bool is_second =
      node->is("ConvTranspose") || (node->is("Gemm") && attributes.integer("transB", 0) == 0);
  const Dim& channels = weight.dim(is_second ? 1 : 0);
  if (channels != value.dim(1)) return {};
  if (bias && (!bias.constant() || bias.shape() != Shape{channels})) return {};
  return Layer{node, is_second ? 1 : 0, channels.constant_term()};
}

// `shift_name` names the bias of a layer that had none.
bool absorb(Rewriter& g, Node& node, const Layer& layer, const Reals& scale, Reals shift,
            const std::string& shift_name) {
  const auto is_finite = [](double x) { return std::isfinite(static_cast<float>(x)); };
  if (!std::ranges::all_of(scale, is_finite) || !std::ranges::all_of(shift, is_finite)) {
    return false;
  }
  const Node& old = *layer.node;
  const DType dtype = node.output().dtype();
  g.set_origin(old.origin);

  Value weight = old.input(1);
  if (std::ranges::any_of(scale, [](double x) { return x != 1; })) {
    Ints sizes(weight.rank(), 1);
    sizes[layer.channel_axis] = layer.channels;
    // The next sweep folds this, into a recipe if it is large.
    weight = g.op("Mul", {weight, g.constant(Tensor::from_reals(dtype, sizes, scale))});
  }
  Value bias = old.input(2);
  if (bias) {
    const Reals before = bias.constant()->reals();
    for (size_t i = 0; i < shift.size(); ++i) shift[i] += before[i] * scale[i];
  }
  if (bias || std::ranges::any_of(shift, [](double x) { return x != 0; })) {
    const std::string& name = bias ? bias.name() : shift_name;
    bias = g.model().constant(Tensor::from_reals(dtype, {layer.channels}, shift), name);
  }
  return g.replace(node, g.op(old.op(), {old.input(0), weight, bias}, old.attributes));
}

bool absorb_batch_norm(Rewriter& g, Node& node) {
  if (node.outputs().size() != 1 || node.attributes.integer("training_mode", 0) != 0) return false;
  const std::optional<Layer> layer = as_layer(node.input(0));
  if (!layer) return false;
  const auto is_fixed = [&](size_t place) {
    const Tensor* tensor = node.input(place).constant();
    return tensor && tensor->count() == layer->channels;
  };
  if (!std::ranges::all_of(Ints{1, 2, 3, 4}, is_fixed)) return false;
  Reals scale = node.input(1).constant()->reals();
  Reals shift = node.input(2).constant()->reals();
  const Reals mean = node.input(3).constant()->reals();
  const Reals variance = node.input(4).constant()->reals();
  const double epsilon = node.attributes.real("epsilon", 1e-5);
  for (size_t i = 0; i < scale.size(); ++i) {
    scale[i] /= std::sqrt(variance[i] + epsilon);
    shift[i] -= mean[i] * scale[i];
  }
  return absorb(g, node, *layer, scale, shift, node.input(2).name());
}

// A constant that varies along the channels of `x` at most, as one number for each.
std::optional<Reals> per_channel(Value operand, Value x, int64_t channels) {
  if (!operand.constant() || operand.rank() > x.rank()) return std::nullopt;
  const int64_t count = operand.constant()->count();
  if (count == 1) return Reals(channels, operand.constant()->reals().front());
  const int64_t axis = operand.rank() - x.rank() + 1;
  if (count != channels || axis < 0 || operand.dim(axis) != channels) return std::nullopt;
  return operand.constant()->reals();
}

bool absorb_arithmetic(Rewriter& g, Node& node) {
  const size_t place = node.input(0).constant() ? 1 : 0;
  const Value operand = node.input(1 - place);
  const std::optional<Layer> layer =
      operand.constant() ? as_layer(node.input(place)) : std::nullopt;
  const std::optional<Reals> numbers =
      layer ? per_channel(operand, node.input(place), layer->channels) : std::nullopt;
  if (!numbers) return false;
  if (node.is("Mul")) return absorb(g, node, *layer, *numbers, Reals(layer->channels, 0), {});
  return absorb(g, node, *layer, Reals(layer->channels, 1), *numbers, operand.name());
}

// Exact but for the sign of a zero, which a sum of products does not define anyway.
bool drop_zero_bias(Rewriter& g, Node& node) {
  const Value product =
      beside(node, [](Value bias) { return bias.constant() && bias.rank() <= 1; });
  if (!made_by(product, "MatMul") || product.type() != node.output().type()) return false;
  const Bytes bias = node.input(node.input(0) == product ? 1 : 0).constant()->load();
  return std::ranges::all_of(bias.data, [](std::byte byte) { return byte == std::byte{0}; }) &&
         g.replace(node, product);
}

}  // namespace

void register_affine(Rules& rules) {
  rules.add({"BatchNormalization"}, absorb_batch_norm);
  rules.add({"Add"}, drop_zero_bias);
  rules.add({"Add", "Mul"}, absorb_arithmetic);
}

}  // namespace symport::simplify
