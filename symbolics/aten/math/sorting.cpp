#include "symbolics/aten/math/sorting.h"

#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"

namespace symport::math {
namespace {

Ranked ranked(Builder& g, const Call& call, bool greatest_first) {
  const Expr x = argument(g, call, "self");
  if (x.rank() == 0) return {x, x.with(g.integer(0))};
  const int64_t axis = call.has("dim") ? call.axis("dim", x) : 0;
  const Dim k = call.has("k") ? call.size("k") : x.dim(axis);
  return top(x, axis, k, greatest_first ? Extreme::Greatest : Extreme::Least);
}

Operand topk(Builder& g, const Call& call) {
  const auto [values, indices] = ranked(g, call, call.flag("largest"));
  return Values{values, indices};
}

Operand sort(Builder& g, const Call& call) {
  const auto [values, indices] = ranked(g, call, call.flag("descending"));
  return Values{values, indices};
}

Operand argsort(Builder& g, const Call& call) { return sort(g, call).items().back(); }
Operand msort(Builder& g, const Call& call) { return sort(g, call).items().front(); }

}  // namespace

Ranked top_keys(Expr keys, int64_t axis, const Dim& k, Extreme first) {
  Builder& g = keys.builder();
  axis = normalize_axis(axis, keys.rank());
  // ONNX Runtime's TopK divides by the number of rows, and the process dies if there are none,
  // unless k is 0 as well.
  const Dim rows = product(sizes_between(keys, 0, axis));
  // Many runtimes need a constant k. Along the first axis there is always one row.
  const auto follows_data = [](const Symbol& x) { return !x.from_input; };
  if (k.is_constant() && !provably_less(0, rows) && !rows.any_symbol(follows_data)) {
    const auto [values, indices] = top_keys(keys.move_axis(axis, 0), 0, k, first);
    return {values.move_axis(0, axis), indices.move_axis(0, axis)};
  }
  const Dim asked = provably_less(0, rows) ? k : min(k, k * rows);
  const Attributes how{{"axis", axis}, {"largest", first == Extreme::Greatest}};
  const Values found = g.op("TopK", {keys, g.dims({asked})}, how, Outputs{2});
  const Shape shape = with_size(keys.shape(), axis, k);
  return {keys.with(found[0]).reshape(shape), keys.with(found[1]).reshape(shape)};
}

Ranked top(Expr x, int64_t axis, const Dim& k, Extreme first) {
  const auto [keys, indices] = top_keys(order_key(x, Extreme::Greatest), axis, k, first);
  return {is_floating(x.dtype()) ? x.take_along(axis, indices) : keys.to(x.dtype()), indices};
}

void register_sorting(Registry& registry) {
  add_all(registry, {"topk"}, topk);
  add_all(registry, {"sort"}, sort);
  add_all(registry, {"argsort"}, argsort);
  add_all(registry, {"msort"}, msort);
}

}  // namespace symport::math
