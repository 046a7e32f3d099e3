// The patterns that ONNX Runtime's optimizer rewrites into something else. Each rule looks back
// from one node, and gives the value at which to break the pattern, or nothing.
#include <algorithm>

#include "passes/onnx/rewriter.h"
#include "passes/onnx/steady/forms.h"
#include "passes/onnx/steady/lineage.h"

namespace symport::legal {
namespace {

// GatherToSliceFusion takes the Range's bounds for a Slice's, where a negative one counts from the
// end.
Value range_as_slice(const Node& gather) {
  const Node* range = gather.is("Gather") ? real_producer(gather.input(1), "Range") : nullptr;
  const auto is_nonnegative = [](Value bound) {
    return bound.as_dims() && provably_nonnegative(bound.as_dims()->front());
  };
  if (!range || (is_nonnegative(range->input(0)) && is_nonnegative(range->input(1)))) return {};
  return range->output();
}

// FuseReluClip raises on other types, and the file does not load.
Value relu_before_clip(const Node& clip) {
  const Node* relu = clip.is("Clip") ? real_producer(clip.input(0), "Relu") : nullptr;
  if (!relu) return {};
  const DType dtype = relu->output().dtype();
  return dtype == DType::Float32 || dtype == DType::Float16 ? Value() : relu->output();
}

// DivMulFusion makes b / a of 1 / a * b, also for integers, and forgets the shape of the 1.
Value reciprocal_in_product(const Node& product) {
  if (!product.is("Mul")) return {};
  for (const Value factor : product.inputs()) {
    const Node* quotient = real_producer(factor, "Div");
    const Tensor* one = quotient ? quotient->input(0).constant() : nullptr;
    if (!one || one->count() != 1 || one->reals().front() != 1) continue;
    if (!is_floating(one->dtype()) || !one->sizes().empty()) return quotient->output();
  }
  return {};
}

const Node* operand_from(const Node& node, std::string_view op) {
  const Node* first = real_producer(node.input(0), op);
  return first ? first : real_producer(node.input(1), op);
}

bool is_last_axis_mean(const Node& mean) {
  const std::optional<Ints> axes = constant_integers(mean.input(1));
  const Value x = mean.input(0);
  return x.type().has_shape && (axes == Ints{-1} || axes == Ints{x.rank() - 1});
}

bool keeps_dims(const Node& mean) { return mean.attributes.integer("keepdims", 1) != 0; }

// x / Sqrt(ReduceMean(Pow(x, exponent)) + epsilon), with the operands in any order.
struct Norm {
  const Node *quotient, *root, *sum, *mean, *power;
};

std::optional<Norm> norm_at(const Node& quotient) {
  const Node* root = operand_from(quotient, "Sqrt");
  const Node* sum = root ? real_producer(root->input(0)) : nullptr;
  // The Add of an epsilon of 0 is gone before the fusion looks.
  const Node* mean = sum && sum->is("Add") ? operand_from(*sum, "ReduceMean") : nullptr;
  const Node* power = mean ? real_producer(mean->input(0), "Pow") : nullptr;
  if (!power || !is_last_axis_mean(*mean)) return std::nullopt;
  return Norm{&quotient, root, sum, mean, power};
}

// The fusion of layer norms starts at the subtraction of the mean. It drops a Cast before that or
// before the scale, and then may have no kernel.
bool is_centered_otherwise(Value x, Value scale) {
  const Node* difference = real_producer(x);
  if (difference && difference->is("Cast")) difference = real_producer(difference->input(0));
  if (!difference || !difference->is("Sub")) return false;
  const Node* mean = operand_from(*difference, "ReduceMean");
  if (!mean) return false;
  const Node* cast = real_producer(mean->input(0), "Cast");
  return mean != real_producer(difference->input(1)) || !keeps_dims(*mean) ||
         scale.dtype() != x.dtype() || (cast && cast->input(0).dtype() != DType::Float16);
}

bool is_standard_norm(const Norm& norm, const Node& scaling, Value scale) {
  const Value x = norm.power->input(0);
  const Value epsilon = norm.sum->input(1);
  return x.dtype() == DType::Float32 && x.rank() > 1 && norm.quotient->input(0) == x &&
         literal_number(norm.power->input(1)) == 2 && keeps_dims(*norm.mean) &&
         literal_number(epsilon) && epsilon.rank() <= x.rank() && scale.dim(0) == x.dim(-1) &&
         scaling.output().type().shape == x.shape() && !is_centered_otherwise(x, scale);
}

// The fusions of norms go by the operators alone. They take any power for a square, and 1e-5 for an
// epsilon that is not a float32 constant on the right.
Value other_norm(const Node& scaling) {
  if (!scaling.is("Mul")) return {};
  for (const size_t place : {0, 1}) {
    const Node* quotient = real_producer(scaling.input(place));
    if (quotient && quotient->is("Cast")) quotient = real_producer(quotient->input(0));
    const std::optional<Norm> norm =
        quotient && quotient->is("Div") ? norm_at(*quotient) : std::nullopt;
    if (!norm) continue;
    const Value scale = scaling.input(1 - place);
    const bool is_fused = has_rank(scale, 1) || has_rank(scaling.input(place), 1);
    if (is_fused && !(has_rank(scale, 1) && is_standard_norm(*norm, scaling, scale))) {
      return norm->root->output();
    }
  }
  return {};
}

// QDQPropagationTransformer carries a grid across these.
const Node* dequantizer_before(Value x) {
  const Node* node = real_producer(x);
  while (node &&
         is_one_of(*node, {"MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"})) {
    node = real_producer(node->input(0));
  }
  return node && node->is("DequantizeLinear") ? node : nullptr;
}

bool is_same_constant(Value a, Value b) {
  return a == b || (a && b && a.constant() && b.constant() && *a.constant() == *b.constant());
}

// DoubleQDQPairsRemover replaces two grids by a third that spans what they share.
Value two_grids(const Node& quantizer) {
  const Node* first = quantizer.is("QuantizeLinear")
                          ? real_producer(quantizer.input(0), "DequantizeLinear")
                          : nullptr;
  if (!first || (is_same_constant(first->input(1), quantizer.input(1)) &&
                 is_same_constant(first->input(2), quantizer.input(2)))) {
    return {};
  }
  return quantizer.input(0);
}

// WeightBiasQuantization rounds the float weights of a layer whose input and result are quantized.
Value float_weights_between_grids(const Node& quantizer) {
  const Node* layer = quantizer.is("QuantizeLinear") ? real_producer(quantizer.input(0)) : nullptr;
  if (layer && is_one_of(*layer, {"Clip", "Relu"})) layer = real_producer(layer->input(0));
  if (layer && layer->is("Add")) layer = operand_from(*layer, "MatMul");
  if (!layer || !is_one_of(*layer, {"Conv", "ConvTranspose", "Gemm", "MatMul"})) return {};
  return layer->input(1).constant() && dequantizer_before(layer->input(0)) ? layer->output()
                                                                           : Value();
}

bool is_inexact_scaling(const Node& node) {
  if (node.output().dtype() != DType::Float64 || !unscaled(node.output())) return false;
  const double number = *literal_number(node.input(unscaled(node.output()) == node.input(0)));
  const double factor = node.is("Div") ? 1 / number : number;
  return static_cast<float>(factor) != factor;
}

// MatMulScaleFusion holds the factor as a float32.
Value scale_before_product(const Node& product) {
  if (!product.is("MatMul")) return {};
  for (const Value operand : product.inputs()) {
    const Node* scaling = real_producer(operand);
    if (scaling && is_inexact_scaling(*scaling)) return scaling->output();
  }
  return {};
}

Value scale_after_product(const Node& scaling) {
  if (!is_one_of(scaling, {"Mul", "Div"}) || !is_inexact_scaling(scaling)) return {};
  const Node* product = real_producer(unscaled(scaling.output()), "MatMul");
  return product ? product->output() : Value();
}

// MatmulBNFusion scales the columns of the weights, wherever a Reshape or Transpose has put them.
Value batch_norm_of_moved_columns(const Node& norm) {
  const Node* node = norm.is("BatchNormalization") ? real_producer(norm.input(0)) : nullptr;
  if (!node || !is_one_of(*node, {"Reshape", "Transpose"})) return {};
  while (node && is_one_of(*node, {"Reshape", "Transpose"})) node = real_producer(node->input(0));
  const bool is_fused = node && node->is("MatMul") && node->input(1).constant() &&
                        has_rank(node->input(0), 2) && has_rank(node->input(1), 2);
  return is_fused ? node->output() : Value();
}

// Also a size, as in 1 % n. That a runtime then infers less is better than a wrong answer.
bool is_breakable(Value link) { return link && (can_fence(link) || link.as_dims()); }

}  // namespace

void fence_wrong_fusions(Model& model) {
  std::vector<const Node*> nodes;
  walk(model.graph(), [&](const Node& node) {
    if (!is_pinned(node)) nodes.push_back(&node);
  });
  for (const Node* node : nodes) {
    for (const auto rule : {range_as_slice, relu_before_clip, reciprocal_in_product, other_norm,
                            two_grids, float_weights_between_grids, scale_before_product,
                            scale_after_product, batch_norm_of_moved_columns}) {
      // Both operands may be part of a pattern.
      for (Value link = rule(*node); is_breakable(link); link = rule(*node)) fence(link);
    }
  }
}

}  // namespace symport::legal
