// Activation functions and softmax. ONNX's attributes are float32, so where an operator has one,
// float64 gets a formula instead.
#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

constexpr double kSeluAlpha = 1.6732632423543772848;
constexpr double kSeluScale = 1.0507009873554804934;
// From here on, softplus(x) rounds to x in float32.
constexpr double kSoftplusIsLinear = 17;

bool is_double(Expr x) { return x.dtype() == DType::Float64; }

Symbolic with_options(FormulaWithOptions formula) {
  return [formula](Builder& g, const Call& call) -> Operand {
    return formula(argument(g, call, "self"), call);
  };
}

Expr relu(Expr x) { return is_unsigned(x.dtype()) ? x : x.apply("Relu"); }

Expr leaky(Expr x, double slope) {
  return is_double(x) ? where(x > 0, x, x * slope) : x.apply("LeakyRelu", {{"alpha", slope}});
}

Expr leaky_relu(Expr x, const Call& call) { return leaky(x, call.real("negative_slope")); }

Expr rrelu(Expr x, const Call& call) {
  const double low = call.real("lower");
  const double high = call.real("upper");
  if (!call.flag("training")) return leaky(x, (low + high) / 2);
  if (call.has("noise")) unsupported("training=True, which writes to the argument 'noise'");
  return where(x > 0, x, x * x.apply("RandomUniformLike", {{"low", low}, {"high", high}}));
}

Expr prelu(Expr x, const Call& call) {
  Expr slope = x.with(call.tensor("weight", x.dtype()));
  if (call.name() == "aten::prelu") {
    Shape per_channel(std::max<int64_t>(x.rank() - 1, std::min<int64_t>(x.rank(), 1)), 1);
    if (!per_channel.empty()) per_channel.front() = product(slope.shape());
    slope = slope.reshape(per_channel);
  }
  return is_double(x) ? where(x > 0, x, x * slope) : apply("PRelu", x, slope);
}

Expr exponential_unit(Expr x, double alpha, double scale, double input_scale) {
  if (is_double(x) || input_scale != 1) {
    return scaled(where(x > 0, x, scaled(expm1(scaled(x, input_scale)), alpha)), scale);
  }
  if (scale == 1) return x.apply("Elu", {{"alpha", alpha}});
  return x.apply("Selu", {{"alpha", alpha}, {"gamma", scale}});
}

Expr elu(Expr x, const Call& call) {
  return exponential_unit(x, call.real("alpha"), call.real("scale"), call.real("input_scale"));
}

Expr selu(Expr x) { return exponential_unit(x, kSeluAlpha, kSeluScale, 1); }

Expr celu(Expr x, const Call& call) {
  return exponential_unit(x, call.real("alpha"), 1, 1 / call.real("alpha"));
}

Expr gelu(Expr x, const Call& call) {
  const std::string& approximate = call.text("approximate");
  return approximate == "none" ? x.apply("Gelu") : x.apply("Gelu", {{"approximate", approximate}});
}

Expr hard_sigmoid(Expr x) {
  if (is_double(x)) return clamp(x + 3, 0, 6) / 6;
  return x.apply("HardSigmoid", {{"alpha", 1.0 / 6}, {"beta", 0.5}});
}

Expr hard_swish(Expr x) { return is_double(x) ? x * hard_sigmoid(x) : x.apply("HardSwish"); }

Expr mish(Expr x) { return is_double(x) ? x * tanh(softplus(x)) : x.apply("Mish"); }

Expr softplus_with_threshold(Expr x, const Call& call) {
  const double beta = call.real("beta");
  const double threshold = call.real("threshold");
  const Expr steep = scaled(x, beta);
  const Expr smooth = scaled(softplus(steep), 1 / beta);
  if (threshold >= kSoftplusIsLinear && !is_double(x)) return smooth;
  return where(steep > threshold, x, smooth);
}

Expr log_sigmoid(Expr x) { return -softplus(-x); }

// The buffer is what the backward operator reads on the CPU.
Operand log_sigmoid_forward(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  return Values{log_sigmoid(x), exp(-abs(x))};
}

Expr threshold(Expr x, const Call& call) {
  return where(x <= call.tensor("threshold", x.dtype()), call.tensor("value", x.dtype()), x);
}

Expr hard_shrink(Expr x, const Call& call) { return where(abs(x) <= call.real("lambd"), 0, x); }

Expr soft_shrink(Expr x, const Call& call) {
  return x - clamp(x, -call.real("lambd"), call.real("lambd"));
}

Expr glu(Expr x, const Call& call) {
  const int64_t axis = call.axis("dim", x);
  const Dim half = floor_div(x.dim(axis), 2);
  Builder& g = x.builder();
  const Values parts = g.op("Split", {x, g.dims({half, half})}, {{"axis", axis}}, Outputs{2});
  return x.with(parts[0]) * sigmoid(x.with(parts[1]));
}

Expr softmax_input(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  return x.to(call.flag("half_to_float") ? DType::Float32
                                         : call.dtype("dtype").value_or(x.dtype()));
}

Expr normalized(const std::string& op, Expr x, const Call& call) {
  if (x.rank() == 0) return normalized(op, x.unsqueeze({0}), call).squeeze({0});
  return x.apply(op, {{"axis", call.axis("dim", x)}});
}

Symbolic softmax(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) -> Operand {
    return normalized(op, softmax_input(g, call), call);
  };
}

// A row that is masked out altogether gives zeros.
Operand safe_softmax(Builder& g, const Call& call) {
  const Expr x = softmax_input(g, call);
  const Expr masked_out = all(x == -kInfinity, Reduction::of(call, x).keeping());
  return where(masked_out, 0, normalized("Softmax", x, call));
}

}  // namespace

void register_activations(Registry& registry) {
  add_all(registry, {"relu"}, in_common_type(relu));
  add_all(registry, {"relu6"}, in_common_type([](Expr x) { return clamp(x, 0, 6); }));
  add_all(registry, {"leaky_relu"}, with_options(leaky_relu));
  add_all(registry, {"rrelu", "rrelu_with_noise"}, with_options(rrelu));
  add_all(registry, {"prelu", "_prelu_kernel"}, with_options(prelu));
  add_all(registry, {"elu"}, with_options(elu));
  add_all(registry, {"selu"}, in_common_type(selu));
  add_all(registry, {"celu"}, with_options(celu));
  add_all(registry, {"gelu"}, with_options(gelu));
  add_all(registry, {"sigmoid", "special_expit"}, float_operator("Sigmoid"));
  add_all(registry, {"silu"}, in_common_type([](Expr x) { return x * sigmoid(x); }));
  add_all(registry, {"mish"}, in_common_type(mish));
  add_all(registry, {"hardsigmoid"}, in_common_type(hard_sigmoid));
  add_all(registry, {"hardswish"}, in_common_type(hard_swish));
  add_all(registry, {"softplus"}, with_options(softplus_with_threshold));
  add_all(registry, {"log_sigmoid"}, in_common_type(log_sigmoid));
  add_all(registry, {"log_sigmoid_forward"}, log_sigmoid_forward);
  add_all(registry, {"threshold"}, with_options(threshold));
  add_all(registry, {"hardshrink"}, with_options(hard_shrink));
  add_all(registry, {"softshrink"}, with_options(soft_shrink));
  add_all(registry, {"glu"}, with_options(glu));
  add_all(registry, {"softmax", "_softmax", "special_softmax"}, softmax("Softmax"));
  add_all(registry, {"log_softmax", "_log_softmax", "special_log_softmax"}, softmax("LogSoftmax"));
  add_all(registry, {"_safe_softmax"}, safe_softmax);
}

}  // namespace symport::math
