// Activations, comparisons and conversions.
#include <cmath>
#include <numbers>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

// In the order that runtimes recognise and fuse again.
Values gelu(const Site& s) {
  const Expr x = s[0];
  const Expr gate = s.attributes.text("approximate", "none") == "tanh"
                        ? tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi))
                        : (x / std::numbers::sqrt2).apply("Erf");
  return {x * (gate + 1) * 0.5};
}

Values elu(const Site& s) {
  return {where(s[0] > 0, s[0], expm1(s[0]) * s.attributes.real("alpha", 1))};
}

Values celu(const Site& s) {
  const double alpha = s.attributes.real("alpha", 1);
  return {where(s[0] > 0, s[0], expm1(s[0] / alpha) * alpha)};
}

Values selu(const Site& s) {
  const double alpha = s.attributes.real("alpha", 1.6732632423543772);
  return {where(s[0] > 0, s[0], expm1(s[0]) * alpha) *
          s.attributes.real("gamma", 1.0507009873554805)};
}

Values hard_sigmoid(const Site& s) {
  const Expr line = s[0] * s.attributes.real("alpha", 0.2) + s.attributes.real("beta", 0.5);
  return {minimum(maximum(line, 0), 1)};
}

Values hard_swish(const Site& s) {
  return {s[0] * s.g.op("HardSigmoid", {s[0]}, {{"alpha", 1.0 / 6}, {"beta", 0.5}})};
}

Values leaky_relu(const Site& s) {
  return {where(s[0] < 0, s[0] * s.attributes.real("alpha", 0.01), s[0])};
}

Values softplus(const Site& s) { return {log1p_exp(s[0])}; }

// ONNX Runtime fuses x * Sigmoid(x) into an operator that it has no float64 kernel for, and its
// float64 Sigmoid loses the digits of small results.
bool is_float64(const Site& s) { return s[0].dtype() == DType::Float64; }

Values logistic(const Site& s) { return {(exp(-s[0]) + 1).apply("Reciprocal")}; }

Values mean(const Site& s) {
  return {s[0].with(s.g.op("Sum", s.node.inputs())) / static_cast<double>(s.node.inputs().size())};
}

Values compare_or_equal(const Site& s) {
  const bool is_greater = s.node.is("GreaterOrEqual");
  // Without NaN, one comparison is the opposite of another.
  if (!is_floating(s[0].dtype())) return {!(is_greater ? s[0] < s[1] : s[0] > s[1])};
  return {(is_greater ? s[0] > s[1] : s[0] < s[1]) || s[0] == s[1]};
}

Expr quantization_parameter(const Site& s, size_t input) {
  const Expr parameter = s[input].to(DType::Float32);
  if (parameter.rank() == 0) return parameter;
  if (parameter.shape() == Shape{1}) return parameter.reshape({});
  return parameter.along(s.node.axis("axis", 1), s[0].rank());
}

Values quantize(const Site& s) {
  if (s.flag("block_size")) return {};
  const DType dtype = s.node.output().dtype();
  const auto [least, greatest] = limits_of(dtype);
  Expr steps = round(s[0].to(DType::Float32) / quantization_parameter(s, 1));
  if (s.has(2)) steps = steps + quantization_parameter(s, 2);
  return {minimum(maximum(steps, least), greatest).to(dtype)};
}

Values dequantize(const Site& s) {
  if (s.flag("block_size")) return {};
  Expr steps = s[0].to(DType::Float32);
  if (s.has(2)) steps = steps - quantization_parameter(s, 2);
  return {(steps * quantization_parameter(s, 1)).to(s.node.output().dtype())};
}

}  // namespace

void add_activations(Compositions& all) {
  using S = const Site&;
  all["Celu"] = {celu};
  all["Elu"] = {elu};
  all["Gelu"] = {gelu};
  all["HardSigmoid"] = {hard_sigmoid};
  all["HardSwish"] = {hard_swish};
  all["LeakyRelu"] = {leaky_relu};
  all["Mish"] = {[](S s) -> Values { return {s[0] * tanh(s[0].apply("Softplus"))}; }};
  all["PRelu"] = {[](S s) -> Values { return {where(s[0] < 0, s[0] * s[1], s[0])}; }};
  all["Selu"] = {selu};
  all["Sigmoid"] = {logistic, is_float64};
  all["Softplus"] = {softplus};
  all["Softsign"] = {[](S s) -> Values { return {s[0] / (abs(s[0]) + 1)}; }};
  all["ThresholdedRelu"] = {
      [](S s) -> Values { return {where(s[0] > s.attributes.real("alpha", 1), s[0], 0)}; }};

  all["Mean"] = {mean};
  all["GreaterOrEqual"] = all["LessOrEqual"] = {compare_or_equal};
  all["CastLike"] = {[](S s) -> Values { return {s[1].like(s[0])}; }, always};
  all["QuantizeLinear"] = {quantize};
  all["DequantizeLinear"] = {dequantize};
}

}  // namespace symport::legal
