// Arithmetic, comparisons, logic and activations.
#include <ATen/ATen.h>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

using Unary = at::Tensor (*)(In);
using Binary = at::Tensor (*)(In, In);

// ATen would turn an integer into a float where ONNX has no such operator.
In floats(In x) {
  if (!x.is_floating_point()) fail("it takes floats, not {}", to_string(type_of(x)));
  return x;
}

In bools(In x) {
  if (x.scalar_type() != at::kBool) fail("it takes bool, not {}", to_string(type_of(x)));
  return x;
}

at::Tensor sign(In x) {
  return x.is_floating_point() ? at::where(x.isnan(), x, x.sign()) : x.sign();
}

at::Tensor divide(In a, In b) { return a.is_floating_point() ? a / b : at::div(a, b, "trunc"); }

Results power(const Arguments& in) {
  In base = in[0];
  In exponent = in[1];
  if (base.is_floating_point() && exponent.dim() == 0) return base.pow(exponent.item());
  const bool is_mixed = base.is_floating_point() != exponent.is_floating_point();
  const at::ScalarType common =
      is_mixed ? at::kDouble : c10::promoteTypes(base.scalar_type(), exponent.scalar_type());
  return base.to(common).pow(exponent.to(common)).to(base.scalar_type());
}

Results modulo(const Arguments& in) {
  if (in.flag("fmod")) return at::fmod(in[0], in[1]);
  if (in[0].is_floating_point()) fail("floats need fmod=1");
  return at::remainder(in[0], in[1]);
}

Results bit_shift(const Arguments& in) {
  if (in.attributes.text("direction") == "LEFT") return at::bitwise_left_shift(in[0], in[1]);
  if (in[0].scalar_type() != at::kLong) return at::bitwise_right_shift(in[0], in[1]);
  // A uint64 is held as int64, whose sign must not be shifted in.
  const at::Tensor halved = at::bitwise_right_shift(in[0], 1).bitwise_and(INT64_MAX);
  return at::where(in[1].eq(0), in[0], at::bitwise_right_shift(halved, in[1] - 1));
}

Results clip(const Arguments& in) {
  at::Tensor x = in[0];
  for (const size_t bound : {1, 2}) {
    if (!in.has(bound)) continue;
    if (in[bound].numel() != 1) fail("its bounds must be scalars");
    // A bound that is NaN compares false, so it does not apply.
    if (in[bound].isnan().item<bool>()) continue;
    x = bound == 1 ? x.clamp_min(in[bound].item()) : x.clamp_max(in[bound].item());
  }
  return x;
}

Results is_infinite(const Arguments& in) {
  return (floats(in[0]).isposinf() & in.flag("detect_positive", true)) |
         (in[0].isneginf() & in.flag("detect_negative", true));
}

Results shrink(const Arguments& in) {
  const double bias = in.real("bias", 0);
  const double limit = in.real("lambd", 0.5);
  In x = in[0];
  return at::where(x < -limit, x + bias, at::where(x > limit, x - bias, 0)).to(x.scalar_type());
}

at::Tensor fold(const Arguments& in, Binary combine) {
  at::Tensor result = in[0];
  for (size_t i = 1; i < in.count(); ++i) result = combine(result, in[i]);
  return result;
}

at::Tensor sum(In a, In b) { return a + b; }

void add_unary(Kernels& kernels) {
  using Table = std::initializer_list<std::pair<const char*, Unary>>;
  for (const auto& [op, compute] : Table{
           {"Acos", at::acos},
           {"Acosh", at::acosh},
           {"Asin", at::asin},
           {"Asinh", at::asinh},
           {"Atan", at::atan},
           {"Atanh", at::atanh},
           {"Ceil", at::ceil},
           {"Cos", at::cos},
           {"Cosh", at::cosh},
           {"Erf", at::erf},
           {"Exp", at::exp},
           {"Floor", at::floor},
           {"HardSwish", at::hardswish},
           {"IsNaN", at::isnan},
           {"Log", at::log},
           {"Mish", at::mish},
           {"Reciprocal", at::reciprocal},
           {"Round", at::round},
           {"Sin", at::sin},
           {"Sinh", at::sinh},
           {"Sqrt", at::sqrt},
           {"Tan", at::tan},
       }) {
    kernels[op] = {[compute](const Arguments& in) -> Results { return compute(floats(in[0])); }};
  }
  for (const auto& [op, compute] : Table{
           {"Abs", at::abs},
           {"BitwiseNot", at::bitwise_not},
           {"Neg", at::neg},
           {"Not", [](In x) { return bools(x).logical_not(); }},
           {"Relu", at::relu},
           {"Sign", sign},
       }) {
    kernels[op] = {[compute](const Arguments& in) -> Results { return compute(in[0]); }};
  }
}

void add_binary(Kernels& kernels) {
  for (const auto& [op, combine] : std::initializer_list<std::pair<const char*, Binary>>{
           {"Add", sum},
           {"And", [](In a, In b) { return bools(a) & b; }},
           {"BitwiseAnd", at::bitwise_and},
           {"BitwiseOr", at::bitwise_or},
           {"BitwiseXor", at::bitwise_xor},
           {"Div", divide},
           {"Equal", at::eq},
           {"Greater", at::gt},
           {"GreaterOrEqual", at::ge},
           {"Less", at::lt},
           {"LessOrEqual", at::le},
           {"Max", at::maximum},
           {"Min", at::minimum},
           {"Mul", at::mul},
           {"Or", [](In a, In b) { return bools(a) | b; }},
           {"PRelu", [](In x, In slope) { return at::where(x < 0, x * slope.expand_as(x), x); }},
           {"Sub", [](In a, In b) { return a - b; }},
           {"Sum", sum},
           {"Xor", [](In a, In b) { return bools(a) ^ b; }},
       }) {
    kernels[op] = {[combine](const Arguments& in) -> Results { return fold(in, combine); },
                   SameType::All};
  }
}

void add_activations(Kernels& kernels) {
  struct Defaults {
    const char* op;
    double alpha = 0;
    double beta = 0;
  };
  for (const Defaults& row : std::initializer_list<Defaults>{{"Elu", 1},
                                                             {"HardSigmoid", 0.2, 0.5},
                                                             {"LeakyRelu", 0.01},
                                                             {"Sigmoid"},
                                                             {"Softplus"},
                                                             {"Softsign"},
                                                             {"Tanh"},
                                                             {"ThresholdedRelu", 1}}) {
    kernels[row.op] = {[row](const Arguments& in) -> Results {
      return activate(row.op, floats(in[0]), in.real("alpha", row.alpha),
                      in.real("beta", row.beta));
    }};
  }
  kernels["Celu"] = {
      +[](const Arguments& in) -> Results { return at::celu(in[0], in.real("alpha", 1)); }};
  kernels["Selu"] = {+[](const Arguments& in) -> Results {
    return at::elu(in[0], in.real("alpha", 1.67326319217681884765625),
                   in.real("gamma", 1.05070102214813232421875));
  }};
  kernels["Gelu"] = {+[](const Arguments& in) -> Results {
    return at::gelu(in[0], in.attributes.text("approximate", "none"));
  }};
  kernels["Shrink"] = {shrink};
}

}  // namespace

at::Tensor activate(const std::string& op, const at::Tensor& x, double alpha, double beta) {
  if (op == "Sigmoid") return x.sigmoid();
  if (op == "Tanh") return x.tanh();
  if (op == "Relu") return x.relu();
  if (op == "LeakyRelu") return at::leaky_relu(x, alpha);
  if (op == "Elu") return at::elu(x, alpha);
  if (op == "HardSigmoid") {
    return (at_least_float(x) * alpha + beta).clamp(0, 1).to(x.scalar_type());
  }
  if (op == "ThresholdedRelu") return at::where(x > alpha, x, 0);
  if (op == "Softplus") return at::logaddexp(x, at::zeros({}, x.options()));
  if (op == "Softsign") return x / (x.abs() + 1);
  fail("the activation '{}' has no reference kernel", op);
}

void add_elementwise(Kernels& kernels) {
  add_unary(kernels);
  add_binary(kernels);
  add_activations(kernels);
  kernels["BitShift"] = {bit_shift, SameType::All};
  kernels["Clip"] = {clip, SameType::All};
  kernels["IsInf"] = {is_infinite};
  kernels["Mod"] = {modulo, SameType::All};
  kernels["Pow"] = {power};
  kernels["Mean"] = {
      +[](const Arguments& in) -> Results { return fold(in, sum) / std::ssize(in.all()); },
      SameType::All};
  kernels["Where"] = {
      +[](const Arguments& in) -> Results { return at::where(bools(in[0]), in[1], in[2]); },
      same_type({1, 2})};
}

}  // namespace symport::reference
