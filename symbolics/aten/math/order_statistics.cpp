// Medians, modes and quantiles: places in a sorted tensor.
#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/scans.h"
#include "symbolics/aten/math/sorting.h"

namespace symport::math {
namespace {

// Gives one place for each row of values that are sorted along the axis, which it keeps.
using Chooser = Expr (*)(Expr values, int64_t axis, const Call& call);

Expr same_in_each_row(Expr values, int64_t axis, const Dim& place) {
  return number(values.builder(), place, DType::Int64).expand(with_size(values.shape(), axis, 1));
}

// The NaNs follow this many elements.
Expr count_numbers(Expr values, int64_t axis) {
  return count_nonzero(!is_nan(values), {{axis}, true});
}

Expr kth_place(Expr values, int64_t axis, const Call& call) {
  return same_in_each_row(values, axis, call.size("k") - 1);
}

// The lower middle, or else the first NaN.
Expr median_place(Expr values, int64_t axis, const Call& call) {
  const Dim middle = floor_div(max(values.dim(axis) - 1, 0), 2);
  if (!is_floating(values.dtype())) return same_in_each_row(values, axis, middle);
  const Expr numbers = count_numbers(values, axis);
  if (call.name() == "aten::nanmedian") {
    return where(numbers == 0, middle, (numbers - 1) / 2);
  }
  return where(numbers < values.dim(axis), numbers, middle);
}

// The end of the first of the longest runs.
Expr mode_place(Expr values, int64_t axis, const Call& /*call*/) {
  const Expr previous = values.gather(axis, counting(values.builder(), values.dim(axis)) - 1);
  const Expr run_lengths = values.positions(axis) - last_marked(values != previous, axis);
  return arg_extreme(Extreme::Greatest, run_lengths, axis, true);
}

Symbolic value_and_index(Chooser choose) {
  return [choose](Builder& g, const Call& call) -> Operand {
    const Expr x = argument(g, call, "self");
    if (x.rank() == 0) return Values{x, g.integer(0)};
    const int64_t axis = call.axis("dim", x);
    const auto [values, indices] = sorted(x, axis);
    const Expr place = choose(values, axis, call);
    const Ints dropped = call.flag("keepdim") ? Ints{} : Ints{axis};
    return Values{values.take_along(axis, place).squeeze(dropped),
                  indices.take_along(axis, place).squeeze(dropped)};
  };
}

Operand overall_median(Builder& g, const Call& call) {
  const Expr values = sorted(argument(g, call, "self").flatten(), 0).values;
  // What an empty tensor gives.
  const Expr nothing = values.like(is_floating(values.dtype()) ? kNaN : -kInfinity).unsqueeze({0});
  return join({values, nothing}, 0).gather(0, median_place(values, 0, call)).squeeze({0});
}

// Along the last axis, at ranks that may lie between two elements.
Expr interpolated(Expr values, Expr ranks, const std::string& method) {
  const auto at = [&](Expr whole) { return values.take_along(-1, whole.to(DType::Int64)); };
  if (method == "lower") return at(floor(ranks));
  if (method == "higher") return at(ceil(ranks));
  if (method == "nearest") return at(round(ranks));
  const Expr weight = method == "midpoint" ? ranks.like(0.5) : ranks - floor(ranks);
  return lerp(at(floor(ranks)), at(ceil(ranks)), weight.to(values.dtype()));
}

Operand quantile(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  const Expr q(g, call.tensor("q", x.dtype()));
  const Reduction over = Reduction::of(call, x);
  const Expr rows = over.axes.size() == 1 ? x.move_axis(over.axes.front(), -1) : x.flatten();
  const int64_t axis = rows.rank() - 1;
  const Expr values = sorted(rows, axis).values;

  const Expr last_number = count_numbers(values, axis).to(x.dtype()) - 1;
  const Expr last = x.like(rows.dim(axis) - 1);
  const Expr ranks = call.name() == "aten::nanquantile"
                         ? maximum(q.flatten() * last_number, 0)
                         : where(last_number < last, last, q.flatten() * last);
  Expr result = interpolated(values, ranks, call.text("interpolation"));
  Ints kept = over.keep_dims ? over.axes : Ints{};
  if (q.rank() == 0) return result.squeeze({axis}).unsqueeze(kept);
  for (int64_t& place : kept) ++place;
  return result.move_axis(-1, 0).unsqueeze(kept);
}

}  // namespace

void register_order_statistics(Registry& registry) {
  add_all(registry, {"kthvalue"}, value_and_index(kth_place));
  add_all(registry, {"median.dim", "nanmedian.dim"}, value_and_index(median_place));
  add_all(registry, {"median", "nanmedian"}, overall_median);
  add_all(registry, {"mode"}, value_and_index(mode_place));
  add_all(registry, {"quantile", "nanquantile"}, quantile);
}

}  // namespace symport::math
