// Operators whose result is bool.
#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

Symbolic ordering(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) -> Operand {
    DType dtype = common_type(call, 2);
    if (dtype == DType::Bool) dtype = DType::Int32;
    return apply(op, as_expr(g, call.at(0), dtype), as_expr(g, call.at(1), dtype));
  };
}

Symbolic logical(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) -> Operand {
    return apply(op, as_expr(g, call.at(0), DType::Bool), as_expr(g, call.at(1), DType::Bool));
  };
}

Expr everywhere(Expr x, bool value) { return filled(x.builder(), x.shape(), value, DType::Bool); }

Expr is_finite(Expr x) { return is_floating(x.dtype()) ? abs(x) < kInfinity : everywhere(x, true); }

Symbolic is_infinity(double infinity) {
  return [infinity](Builder& g, const Call& call) -> Operand {
    const Expr x = argument(g, call, "self");
    return is_floating(x.dtype()) ? x == infinity : everywhere(x, false);
  };
}

Expr are_close(Builder& g, const Call& call) {
  const Expr a = argument(g, call, "self");
  const Expr b(g, call.tensor("other", a.dtype()));
  Expr same = a == b;
  if (call.flag("equal_nan")) same = same || (is_nan(a) && is_nan(b));
  const DType dtype = floating_type(call, a.dtype());
  const Expr error = abs(a.to(dtype) - b.to(dtype));
  const Expr relative = abs(b.to(dtype).widened() * call.real("rtol")).to(dtype);
  return same || (error < kInfinity && error <= relative + call.real("atol"));
}

Operand all_close(Builder& g, const Call& call) {
  const Expr close = are_close(g, call);
  return Operand::number(all(close, Reduction::of_all(close)));
}

Operand equal(Builder& g, const Call& call) {
  const DType dtype = common_type(call, 2);
  const Expr a(g, call.tensor("self", dtype));
  const Expr b(g, call.tensor("other", dtype));
  if (a.rank() != b.rank()) return Operand::boolean(false);
  const auto compare = [](Expr left, Expr right) {
    const Expr same = left == right;
    return all(same, Reduction::of_all(same));
  };
  if (a.shape() == b.shape()) return Operand::number(compare(a, b));
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (provably_different(a.dim(axis), b.dim(axis))) return Operand::boolean(false);
  }
  const Expr same_shape = compare(a.with(g.dims(a.shape())), a.with(g.dims(b.shape())));
  const auto same_elements = [&] { return Values{compare(a, b.reshape(a.shape()))}; };
  const auto different = [&] { return Values{g.scalar(0, DType::Bool)}; };
  return Operand::number(g.branch(same_shape, same_elements, different).front());
}

}  // namespace

void register_comparisons(Registry& registry) {
  add_all(registry, {"eq"}, in_common_type([](Expr a, Expr b) { return a == b; }));
  add_all(registry, {"ne", "not_equal"}, in_common_type([](Expr a, Expr b) { return a != b; }));
  add_all(registry, {"lt", "less"}, ordering("Less"));
  add_all(registry, {"le", "less_equal"}, ordering("LessOrEqual"));
  add_all(registry, {"gt", "greater"}, ordering("Greater"));
  add_all(registry, {"ge", "greater_equal"}, ordering("GreaterOrEqual"));

  add_all(registry, {"logical_and"}, logical("And"));
  add_all(registry, {"logical_or"}, logical("Or"));
  add_all(registry, {"logical_xor"}, logical("Xor"));
  add_all(registry, {"logical_not"}, in_common_type([](Expr x) { return !x.to(DType::Bool); }));

  add_all(registry, {"isnan"}, in_common_type(is_nan));
  add_all(registry, {"isinf"}, in_common_type(is_infinite));
  add_all(registry, {"isfinite"}, in_common_type(is_finite));
  add_all(registry, {"isposinf"}, is_infinity(kInfinity));
  add_all(registry, {"isneginf"}, is_infinity(-kInfinity));
  add_all(registry, {"isreal"}, in_common_type([](Expr x) { return everywhere(x, true); }));
  add_all(registry, {"signbit"}, in_common_type(sign_bit));
  add_all(registry, {"isclose"}, are_close);
  add_all(registry, {"allclose"}, all_close);
  add_all(registry, {"equal"}, equal);
}

}  // namespace symport::math
