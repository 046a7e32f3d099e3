// Arithmetic on Python numbers: traced sizes, and TorchScript's int and float.
#include "symbolics/aten/math/numbers.h"

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"

namespace symport::math {
namespace {

using Kind = Operand::Kind;
using DimFormula = Dim (*)(const Dim&, const Dim&);

// A higher power of a size would swell its polynomial.
constexpr int64_t kHighestSymbolicPower = 4;

Expr as_float(Builder& g, const Operand& number) { return as_expr(g, number, DType::Float64); }
Operand number(Expr scalar) { return Operand::number(scalar); }
bool is_whole(const Operand& x) { return x.is(Kind::Int) || x.is(Kind::Bool); }

// An operation that keeps two ints an int.
struct Arithmetic {
  DimFormula on_ints;
  BinaryFormula on_floats;

  Operand apply(Builder& g, const Call& call, const Operand& a, const Operand& b) const {
    if (is_whole(a) && is_whole(b)) return on_ints(call.to_dim(a), call.to_dim(b));
    return number(on_floats(as_float(g, a), as_float(g, b)));
  }
  Operand operator()(Builder& g, const Call& call) const {
    return apply(g, call, call.at(0), call.at(1));
  }
};

Dim divisor(const Dim& b) {
  if (b == 0) unsupported("an integer is divided by zero");
  return b;
}

constexpr Arithmetic kSum{[](const Dim& a, const Dim& b) { return a + b; },
                          [](Expr a, Expr b) { return a + b; }};
constexpr Arithmetic kDifference{[](const Dim& a, const Dim& b) { return a - b; },
                                 [](Expr a, Expr b) { return a - b; }};
constexpr Arithmetic kProduct{[](const Dim& a, const Dim& b) { return a * b; },
                              [](Expr a, Expr b) { return a * b; }};
constexpr Arithmetic kFloorQuotient{
    [](const Dim& a, const Dim& b) { return floor_div(a, divisor(b)); }, floor_divide};
constexpr Arithmetic kRemainder{[](const Dim& a, const Dim& b) { return mod(a, divisor(b)); },
                                remainder};
constexpr Arithmetic kLeast{[](const Dim& a, const Dim& b) { return min(a, b); },
                            [](Expr a, Expr b) { return minimum(a, b); }};
constexpr Arithmetic kGreatest{[](const Dim& a, const Dim& b) { return max(a, b); },
                               [](Expr a, Expr b) { return maximum(a, b); }};

// For what a Dim cannot express: two ints are computed as int64 scalars.
Operand through_tensors(Builder& g, const Call& call, BinaryFormula formula) {
  const bool whole = is_whole(call.at(0)) && is_whole(call.at(1));
  const DType dtype = whole ? DType::Int64 : DType::Float64;
  const Expr result = formula(as_expr(g, call.at(0), dtype), as_expr(g, call.at(1), dtype));
  return whole ? Operand(call.to_dim(result)) : number(result);
}

Operand times_alpha(Builder& g, const Call& call, const Operand& x) {
  const bool has_alpha = call.has("alpha") && call["alpha"].constant() != 1;
  return has_alpha ? kProduct.apply(g, call, x, call["alpha"]) : x;
}

Operand add(Builder& g, const Call& call) {
  const Operand& a = call.at(0);
  const Operand& b = call.at(1);
  if (a.is(Kind::Text)) return Operand::text(a.text() + b.text());
  return kSum.apply(g, call, a, times_alpha(g, call, b));
}

Operand sub(Builder& g, const Call& call) {
  return kDifference.apply(g, call, call.at(0), times_alpha(g, call, call.at(1)));
}

Operand rsub(Builder& g, const Call& call) {
  return kDifference.apply(g, call, call.at(1), times_alpha(g, call, call.at(0)));
}

Operand mul(Builder& g, const Call& call) {
  const Operand& a = call.at(0);
  const Operand& b = call.at(1);

  // `b / size` is traced as size.reciprocal() * b, which would round twice: 49 / 49 < 1.
  if (const Node* inverse = a.value() ? a.value().producer("Reciprocal") : nullptr) {
    return number(as_float(g, b) / Expr(g, inverse->input(0)));
  }
  return kProduct(g, call);
}

// Not folded, so that `mul` finds the divisor.
Operand reciprocal(Builder& g, const Call& call) {
  const Value x = as_float(g, call.at(0));
  return Operand::number(g.typed_op("Reciprocal", {x}, {}, {x.type()}).output());
}

Operand div(Builder& g, const Call& call) {
  if (!call.has("rounding_mode")) return number(as_float(g, call.at(0)) / as_float(g, call.at(1)));
  if (call.text("rounding_mode") == "floor") return kFloorQuotient(g, call);
  return through_tensors(g, call, truncated_divide);
}

Operand raise(Builder& g, const Call& call) {
  const Operand& base = call.at(0);
  const std::optional<double> exponent = call.at(1).constant();
  // TorchScript's int ** int is a float, and so is Python's with a negative exponent.
  if (call.overload() == "int" || exponent.value_or(0) < 0) {
    return number(pow(as_float(g, base), as_float(g, call.at(1))));
  }
  if (is_whole(base) && is_whole(call.at(1)) && exponent && *exponent <= kHighestSymbolicPower) {
    return product(Shape(static_cast<size_t>(*exponent), call.to_dim(base)));
  }
  return through_tensors(g, call, power);
}

Operand neg(Builder& g, const Call& call) {
  if (is_whole(call.at(0))) return -call.to_dim(call.at(0));
  return number(-as_float(g, call.at(0)));
}

Operand absolute(Builder& g, const Call& call) {
  const Operand& x = call.at(0);
  if (x.is(Kind::Tensor)) return abs(Expr(g, x.value()));
  if (!is_whole(x)) return number(abs(as_float(g, x)));
  const Dim dim = call.to_dim(x);
  return max(dim, -dim);
}

// Of two numbers, or of the items of one list.
Symbolic accumulated(Arithmetic arithmetic) {
  return [arithmetic](Builder& g, const Call& call) {
    const bool is_list = call.arguments().size() == 1 && call.at(0).is(Kind::List);
    const Operands& items = is_list ? call.at(0).items() : call.arguments();
    if (items.empty()) unsupported("the list is empty");
    Operand result = items.front();
    for (size_t i = 1; i < items.size(); ++i) result = arithmetic.apply(g, call, result, items[i]);
    return result;
  };
}

Operand sum(Builder& g, const Call& call) {
  Operand total = Dim(0);
  for (const Operand& item : call.at(0).items()) total = kSum.apply(g, call, total, item);
  return total;
}

Operand clamp_number(Builder& g, const Call& call) {
  Operand x = call.at(0);
  if (call.has("min")) x = kGreatest.apply(g, call, x, call["min"]);
  return call.has("max") ? kLeast.apply(g, call, x, call["max"]) : x;
}

// TorchScript's math.floor and math.ceil give an int; the traced operators keep the type.
Symbolic rounding(UnaryFormula formula, bool script_gives_int) {
  return [=](Builder& g, const Call& call) -> Operand {
    const bool is_script = !call.overload().empty();
    if (is_whole(call.at(0)) && (!is_script || script_gives_int)) return call.to_dim(call.at(0));
    const Operand rounded = number(formula(as_float(g, call.at(0))));
    return is_script && script_gives_int ? truncate_number(call, rounded) : rounded;
  };
}

Operand round_to_decimals(Builder& g, const Call& call) {
  if (is_whole(call.at(0)) && call.integer("decimals") >= 0) return call.at(0);
  return number(round_decimals(as_float(g, call.at(0)), call.integer("decimals")));
}

Symbolic float_function(UnaryFormula formula) {
  return
      [formula](Builder& g, const Call& call) { return number(formula(as_float(g, call.at(0)))); };
}

Operand logarithm(Builder& g, const Call& call) {
  const Expr natural = log(as_float(g, call.at(0)));
  return number(call.arguments().size() == 1 ? natural : natural / log(as_float(g, call.at(1))));
}

Expr as_scalar(Builder& g, const Operand& x, DType dtype) {
  return as_expr(g, x, dtype).reshape({});
}

Operand to_float(Builder& g, const Call& call) {
  return number(as_scalar(g, call.at(0), DType::Float64));
}

Operand to_bool(Builder& g, const Call& call) {
  const Operand& x = call.at(0);
  if (x.is(Kind::Int)) return number(Expr(g, g.dim(x.dim())) != 0);
  return number(as_scalar(g, x, DType::Bool));
}

}  // namespace

void register_numbers(Registry& registry) {
  const auto add_number = [&](std::initializer_list<std::string_view> names,
                              const Symbolic& symbolic) {
    add_all(registry, names, symbolic, "number::");
  };
  add_number({"add"}, add);
  add_number({"sub", "subtract"}, sub);
  add_number({"rsub"}, rsub);
  add_number({"mul", "multiply"}, mul);
  add_number({"div", "divide", "true_divide"}, div);
  add_number({"floor_divide", "floordiv"}, kFloorQuotient);
  add_number({"remainder"}, kRemainder);
  add_number({"reciprocal"}, reciprocal);
  add_number({"pow"}, raise);
  add_number({"neg", "negative"}, neg);
  add_number({"abs", "absolute"}, absolute);
  add_number({"minimum", "min.other"}, kLeast);
  add_number({"maximum", "max.other"}, kGreatest);
  add_number({"clamp", "clip", "clamp_min", "clamp_max"}, clamp_number);
  add_number({"sum.int", "sum.float", "sum.bool"}, sum);

  add_number({"floor"}, rounding(floor, true));
  add_number({"ceil"}, rounding(ceil, true));
  add_number({"round"}, rounding(round, false));
  add_number({"trunc"}, rounding(trunc, false));
  add_number({"round.decimals"}, round_to_decimals);
  add_number({"log"}, logarithm);
  add_number({"sqrt"}, float_function(sqrt));
  add_number({"exp"}, float_function(exp));
  add_number({"sin"}, float_function(sin));
  add_number({"tanh"}, float_function(tanh));
  add_number({"cos"}, float_function(cos));
  add_number({"rsqrt"}, float_function([](Expr x) { return 1 / sqrt(x); }));
  add_number({"log2"}, float_function(log2));
  add_number({"log10"}, float_function(log10));

  registry.add("prim::min", accumulated(kLeast));
  registry.add("prim::max", accumulated(kGreatest));
  registry.add("prim::abs", absolute);
  add_all(registry, {"Float", "FloatImplicit"}, to_float);
  add_all(registry, {"Bool"}, to_bool);
}

}  // namespace symport::math
