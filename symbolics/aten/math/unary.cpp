// Elementwise functions of one tensor.
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"

namespace symport::math {
namespace {

using std::numbers::pi;

// Integers are whole already.
Symbolic rounding(UnaryFormula formula) {
  return [formula](Builder& g, const Call& call) -> Operand {
    const Expr x = argument(g, call, "self");
    return is_floating(x.dtype()) ? formula(x) : x;
  };
}

Operand round_to_decimals(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  if (!is_floating(x.dtype())) return x;
  return round_decimals(x.widened(), call.integer("decimals")).to(x.dtype());
}

Operand square(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  return (x.dtype() == DType::Bool ? x.to(DType::Int64) : x).squared();
}

Operand rsqrt(Builder& g, const Call& call) {
  return sqrt(floating_argument(g, call, "self")).apply("Reciprocal");
}

Expr spherical_bessel_j0(Expr x) { return where(x == 0, 1, where(is_infinite(x), 0, sin(x) / x)); }

Expr angle(Expr x) { return where(is_nan(x), x, (x < 0).to(x.dtype()) * pi); }

Expr entropy(Expr x) { return where(x == 0, 0, where(x < 0, -kInfinity, -x * log(x))); }

Expr logit(Expr x, const Call& call) {
  if (call.has("eps") && call.real("eps") >= 0) {
    const Expr low = x.like(call.real("eps"));
    x = where(x < low, low, minimum(x, 1 - low));
  }
  return log(x / (1 - x));
}

Operand nan_to_num(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  if (!is_floating(x.dtype())) return x;
  const auto stand_in = [&](std::string_view name, double fallback) {
    return call.has(name) ? x.with(call.tensor(name, x.dtype())) : x.like(fallback);
  };
  const double largest = limits_of(x.dtype()).greatest;
  const Expr bounded = call.has("posinf") || call.has("neginf")
                           ? where(x == kInfinity, stand_in("posinf", largest),
                                   where(x == -kInfinity, stand_in("neginf", -largest), x))
                           : clamp(x, -largest, largest);
  return where(is_nan(x), stand_in("nan", 0), bounded);
}

}  // namespace

void register_unary(Registry& registry) {
  add_all(registry, {"abs", "absolute"}, in_common_type(abs));
  add_all(registry, {"neg", "negative"}, in_common_type([](Expr x) { return -x; }));
  add_all(registry, {"positive"}, in_common_type([](Expr x) { return x; }));
  add_all(registry, {"sign", "sgn"}, in_common_type(sign));
  add_all(registry, {"square"}, square);
  add_all(registry, {"nan_to_num"}, nan_to_num);

  add_all(registry, {"floor"}, rounding(floor));
  add_all(registry, {"ceil"}, rounding(ceil));
  add_all(registry, {"round"}, rounding(round));
  add_all(registry, {"trunc", "fix"}, rounding(trunc));
  add_all(registry, {"round.decimals", "special_round"}, round_to_decimals);
  add_all(registry, {"frac"}, in_floats([](Expr x) { return x - trunc(x); }));

  add_all(registry, {"sqrt"}, float_operator("Sqrt"));
  add_all(registry, {"rsqrt"}, rsqrt);
  add_all(registry, {"reciprocal"}, float_operator("Reciprocal"));
  add_all(registry, {"exp"}, float_operator("Exp"));
  add_all(registry, {"exp2", "special_exp2"}, in_floats([](Expr x) { return pow(2, x); }));
  add_all(registry, {"expm1", "special_expm1"}, in_floats(expm1));
  add_all(registry, {"log"}, float_operator("Log"));
  add_all(registry, {"log2"}, in_floats(log2));
  add_all(registry, {"log10"}, in_floats(log10));
  add_all(registry, {"log1p", "special_log1p"}, in_floats(log1p));
  add_all(registry, {"logit", "special_logit"}, in_floats(logit));
  add_all(registry, {"special_entr"}, in_floats(entropy));
  add_all(registry, {"erf", "special_erf"}, float_operator("Erf"));

  add_all(registry, {"sin"}, float_operator("Sin"));
  add_all(registry, {"cos"}, float_operator("Cos"));
  add_all(registry, {"tan"}, float_operator("Tan"));
  add_all(registry, {"asin", "arcsin"}, float_operator("Asin"));
  add_all(registry, {"acos", "arccos"}, float_operator("Acos"));
  add_all(registry, {"atan", "arctan"}, float_operator("Atan"));
  add_all(registry, {"sinh"}, float_operator("Sinh"));
  add_all(registry, {"cosh"}, float_operator("Cosh"));
  add_all(registry, {"tanh"}, float_operator("Tanh"));
  add_all(registry, {"asinh", "arcsinh"}, float_operator("Asinh"));
  add_all(registry, {"acosh", "arccosh"}, float_operator("Acosh"));
  add_all(registry, {"atanh", "arctanh"}, float_operator("Atanh"));
  add_all(registry, {"sinc", "special_sinc"}, in_floats(sinc));
  add_all(registry, {"special_spherical_bessel_j0"}, in_floats(spherical_bessel_j0));
  add_all(registry, {"angle"}, in_floats(angle));
  add_all(registry, {"deg2rad"}, in_floats([](Expr x) { return x * (pi / 180); }));
  add_all(registry, {"rad2deg"}, in_floats([](Expr x) { return x * (180 / pi); }));
}

}  // namespace symport::math
