// Operators that pick each element from one of their arguments.
#include <cmath>

#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"

namespace symport::math {
namespace {

// Clip takes scalars only, and ignores a bound that is NaN.
bool suits_clip(const Operand& bound) {
  if (bound.is(Operand::Kind::Int)) return true;
  return bound.is_number() && !std::isnan(bound.constant().value_or(kNaN));
}

Symbolic bounded(std::string low, std::string high) {
  return [low = std::move(low), high = std::move(high)](Builder& g, const Call& call) -> Operand {
    // hardtanh keeps the type of an integer tensor, whatever its bounds are.
    const DType dtype = low == "min" ? call.promoted({"self", low, high}) : call.promoted({"self"});
    const auto argument = [&](std::string_view name) { return Expr(g, call.tensor(name, dtype)); };
    Expr x = argument("self");
    if (dtype != DType::Bool && call.has(low) && call.has(high) && suits_clip(call[low]) &&
        suits_clip(call[high])) {
      return g.op("Clip", {x, argument(low), argument(high)});
    }
    if (call.has(low)) x = maximum(x, argument(low));
    return call.has(high) ? minimum(x, argument(high)) : x;
  };
}

Expr greater(Expr a, Expr b) { return maximum(a, b); }
Expr lesser(Expr a, Expr b) { return minimum(a, b); }

template <BinaryFormula pick>
Expr ignoring_nan(Expr a, Expr b) {
  if (!is_floating(a.dtype())) return pick(a, b);
  return where(is_nan(a), b, where(is_nan(b), a, pick(a, b)));
}

Operand choose(Builder& g, const Call& call) {
  const DType dtype = call.promoted({"self", "other"});
  return g.op("Where", {call.tensor("condition", DType::Bool), call.tensor("self", dtype),
                        call.tensor("other", dtype)});
}

Operand masked_fill(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  return g.op("Where",
              {call.tensor("mask", DType::Bool), call.tensor("value", self.dtype()), self});
}

}  // namespace

void register_selection(Registry& registry) {
  add_all(registry, {"clamp", "clip", "clamp_min", "clamp_max"}, bounded("min", "max"));
  add_all(registry, {"hardtanh"}, bounded("min_val", "max_val"));
  add_all(registry, {"maximum", "max.other"}, in_common_type(greater));
  add_all(registry, {"minimum", "min.other"}, in_common_type(lesser));
  add_all(registry, {"fmax"}, in_common_type(ignoring_nan<greater>));
  add_all(registry, {"fmin"}, in_common_type(ignoring_nan<lesser>));
  add_all(registry, {"where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar"},
          choose);
  add_all(registry, {"masked_fill"}, masked_fill);
}

}  // namespace symport::math
