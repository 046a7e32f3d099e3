// Sums, products, counts and extremes over axes.
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

Expr without_nan(Expr x) { return is_floating(x.dtype()) ? where(is_nan(x), 0, x) : x; }

Symbolic accumulation(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) -> Operand {
    const Expr x = summand(g, call);
    return Reduction::of(call, x).apply(op, x);
  };
}

Operand nan_sum(Builder& g, const Call& call) {
  const Expr x = summand(g, call.with("self", without_nan(argument(g, call, "self"))));
  return sum(x, Reduction::of(call, x));
}

Operand average(Builder& g, const Call& call) {
  const Expr x = summand(g, call);
  return mean(x, Reduction::of(call, x));
}

Operand nan_mean(Builder& g, const Call& call) {
  const Expr x = summand(g, call);
  const Reduction over = Reduction::of(call, x);
  const Expr total = sum(without_nan(x).widened(), over);
  return (total / count_nonzero(!is_nan(x), over).to(total.dtype())).to(x.dtype());
}

Operand sum_to_size(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  const Shape shape = call.sizes("size");
  const int64_t leading = x.rank() - std::ssize(shape);
  Ints axes = all_axes(leading);
  for (int64_t axis = leading; axis < x.rank(); ++axis) {
    if (!call.decide_equal(shape[axis - leading], x.dim(axis))) axes.push_back(axis);
  }
  if (axes.empty()) return x;
  return sum(summand(g, call), {axes, true}).squeeze(all_axes(leading));
}

Operand log_sum_exp(Builder& g, const Call& call) {
  const Expr x = floating_argument(g, call, "self");
  return Reduction::of(call, x).apply("ReduceLogSumExp", x);
}

Symbolic quantifier(Expr (*formula)(Expr, const Reduction&)) {
  return [formula](Builder& g, const Call& call) -> Operand {
    const Expr x = argument(g, call, "self");
    // Unlike the other reductions, these take an empty list to mean no axes.
    const bool no_axes = call.has("dim") && call.sizes("dim").empty();
    const Expr result = formula(x, no_axes ? Reduction{} : Reduction::of(call, x));
    return x.dtype() == DType::UInt8 ? result.to(DType::UInt8) : result;
  };
}

Operand nonzero_count(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  return count_nonzero(x, Reduction::of(call, x));
}

Symbolic extreme_value(Extreme which) {
  return [which](Builder& g, const Call& call) -> Operand {
    const Expr x = argument(g, call, "self");
    return extreme(which, x, Reduction::of(call, x));
  };
}

Operand both_extremes(Builder& g, const Call& call) {
  return Operand::list(
      {extreme_value(Extreme::Least)(g, call), extreme_value(Extreme::Greatest)(g, call)});
}

Symbolic extreme_place(Extreme which) {
  return [which](Builder& g, const Call& call) -> Operand {
    const Expr x = argument(g, call, "self");
    if (x.rank() == 0) return g.integer(0);
    if (call.has("dim")) return arg_extreme(which, x, call.axis("dim", x), call.flag("keepdim"));
    const Expr place = arg_extreme(which, x.flatten(), 0, false);
    return call.flag("keepdim") ? place.unsqueeze(all_axes(x.rank())) : place;
  };
}

Symbolic extreme_value_and_place(Extreme which) {
  return [which](Builder& g, const Call& call) -> Operand {
    const Expr x = argument(g, call, "self");
    if (x.rank() == 0) return Values{x, g.integer(0)};
    const int64_t axis = call.axis("dim", x);
    const Expr place = arg_extreme(which, x, axis, true);
    const Ints dropped = call.flag("keepdim") ? Ints{} : Ints{axis};
    return Values{x.take_along(axis, place).squeeze(dropped), place.squeeze(dropped)};
  };
}

}  // namespace

void register_reductions(Registry& registry) {
  add_all(registry, {"sum"}, accumulation("ReduceSum"));
  add_all(registry, {"prod"}, accumulation("ReduceProd"));
  add_all(registry, {"nansum"}, nan_sum);
  add_all(registry, {"mean"}, average);
  add_all(registry, {"nanmean"}, nan_mean);
  add_all(registry, {"sum_to_size"}, sum_to_size);
  add_all(registry, {"logsumexp", "special_logsumexp"}, log_sum_exp);
  add_all(registry, {"any", "_is_any_true"}, quantifier(any));
  add_all(registry, {"all", "_is_all_true"}, quantifier(all));
  add_all(registry, {"count_nonzero"}, nonzero_count);
  add_all(registry, {"amax", "max"}, extreme_value(Extreme::Greatest));
  add_all(registry, {"amin", "min"}, extreme_value(Extreme::Least));
  add_all(registry, {"aminmax", "_aminmax"}, both_extremes);
  add_all(registry, {"argmax"}, extreme_place(Extreme::Greatest));
  add_all(registry, {"argmin"}, extreme_place(Extreme::Least));
  add_all(registry, {"max.dim"}, extreme_value_and_place(Extreme::Greatest));
  add_all(registry, {"min.dim"}, extreme_value_and_place(Extreme::Least));
}

}  // namespace symport::math
