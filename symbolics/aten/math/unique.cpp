// Distinct values, and runs of equal ones.
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/sorting.h"

namespace symport::math {
namespace {

struct Groups {
  Expr values;
  Expr inverse;  // for each element, its place among the values
  Expr counts;
};

Groups runs(Expr x, int64_t axis) {
  Builder& g = x.builder();
  const Expr places = counting(g, x.dim(axis));
  const Ints others = axes_except(axis, x.rank());
  const Expr starts_run = places == 0 || any(x != x.gather(axis, places - 1), {others});
  const Expr starts = starts_run.apply("NonZero").squeeze({0});
  const Expr ends = join({starts, x.with(g.dims({x.dim(axis)}))}, 0).slice(0, 1);
  return {x.gather(axis, starts), starts_run.to(DType::Int64).running_sum(0) - 1,
          ends.with_shape(starts.shape()) - starts};
}

Groups distinct(Expr x, int64_t axis) {
  Builder& g = x.builder();
  // Each NaN is a value of its own, whereas one NaN makes ONNX Runtime's Unique lose the others.
  if (is_floating(x.dtype()) && x.rank() == 1) {
    const auto [values, indices] = sorted(x, 0);
    Groups groups = runs(values, 0);
    groups.inverse = x.with(g.op("ScatterElements", {groups.inverse, indices, groups.inverse}));
    return groups;
  }
  const Expr wide = is_floating(x.dtype()) ? x.widened() : x.to(DType::Int64);
  const Attributes along = x.rank() == 1 ? Attributes{} : Attributes{{"axis", axis}};
  const Values found = g.op("Unique", {wide}, along, Outputs{4});
  return {x.with(found[0]).to(x.dtype()), x.with(found[2]), x.with(found[3])};
}

Symbolic grouping(Groups (*group)(Expr, int64_t)) {
  return [group](Builder& g, const Call& call) -> Operand {
    const Expr x = argument(g, call, "self");
    const bool is_flat =
        !call.has("dim") || x.rank() == 0 ||
        (call.name() == "aten::unique_consecutive" && x.rank() == 1 && call.integer("dim") == 0);
    if (!is_flat) {
      const auto [values, inverse, counts] = group(x, call.axis("dim", x));
      return Values{values, inverse, counts};
    }
    // Without an axis, what is not asked for is empty.
    const auto [values, inverse, counts] = group(x.flatten(), 0);
    const Value empty = g.integers({});
    Values results{values, call.flag("return_inverse") ? inverse.reshape(x.shape()) : empty};
    if (call.has("return_counts")) results.push_back(call.flag("return_counts") ? counts : empty);
    return results;
  };
}

}  // namespace

void register_unique(Registry& registry) {
  add_all(registry, {"_unique", "_unique2", "unique_dim"}, grouping(distinct));
  add_all(registry, {"unique_consecutive", "unique_dim_consecutive"}, grouping(runs));
}

}  // namespace symport::math
