// Finding values among others.
#include "symbolics/aten/math/searching.h"

#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/iteration.h"
#include "symbolics/aten/math/sorting.h"

namespace symport::math {
namespace {

// Up to this many candidates, isin compares each element with all of them.
constexpr int64_t kFewCandidates = 32;

// The comparisons are negated so that NaN goes after everything.
Expr insertion_places(const Call& call, Expr sequence, Expr values) {
  const bool right = call.flag("right") || (call.has("side") && call.text("side") == "right");
  const BinaryFormula after_equals = [](Expr element, Expr value) { return !(element > value); };
  const BinaryFormula before_equals = [](Expr element, Expr value) { return !(element >= value); };
  const Expr places = bisect(sequence, values, right ? after_equals : before_equals);
  return call.flag("out_int32") ? places.to(DType::Int32) : places;
}

Expr comparable(Builder& g, const Call& call, size_t position) {
  return as_expr(g, call.at(position), common_type(call, 2)).widened();
}

Operand searchsorted(Builder& g, const Call& call) {
  Expr sequence = comparable(g, call, 0);
  if (call.has("sorter")) sequence = sequence.take_along(-1, call.tensor("sorter"));
  return insertion_places(call, sequence, comparable(g, call, 1));
}

Operand bucketize(Builder& g, const Call& call) {
  return insertion_places(call, comparable(g, call, 1), comparable(g, call, 0));
}

Expr is_among(Expr x, Expr candidates) {
  if (provably_less_equal(candidates.dim(0), kFewCandidates)) {
    return any(x.trailing(1) == candidates, {{x.rank()}});
  }
  const Expr ordered = sorted(candidates, 0).values;
  const Expr place = bisect(ordered, x, [](Expr element, Expr value) { return element < value; });
  const Expr padded = join({ordered, x.like(0).unsqueeze({0})}, 0);
  return place < ordered.dim(0) && padded.gather(0, place) == x;
}

Operand isin(Builder& g, const Call& call) {
  const Expr found = is_among(comparable(g, call, 0), comparable(g, call, 1).flatten());
  return call.flag("invert") ? !found : found;
}

}  // namespace

// It probes the places that PyTorch probes, and so agrees even on a sequence that is not sorted.
Expr bisect(Expr sequence, Expr values, Expr (*goes_after)(Expr element, Expr value)) {
  Builder& g = values.builder();
  const Dim length = sequence.dim(-1);
  const Expr zeros = filled(g, values.shape(), 0, DType::Int64);
  const auto halve = [&](Expr /*step*/, const State& range) -> State {
    const Expr& start = range[0];
    const Expr& end = range[1];
    const Expr is_open = start < end;
    const Expr middle = (start + end) / 2;
    const Expr probe = where(is_open, middle, 0);
    const Expr element =
        sequence.rank() == 1 ? sequence.gather(0, probe) : sequence.take_along(-1, probe);
    const Expr is_after = is_open && goes_after(element, values);
    return {where(is_after, middle + 1, start), where(is_after, end, middle)};
  };
  return repeat_doubling(length + 1, {zeros, zeros + length}, halve).front();
}

void register_searching(Registry& registry) {
  add_all(registry, {"searchsorted"}, searchsorted);
  add_all(registry, {"bucketize"}, bucketize);
  add_all(registry, {"isin"}, isin);
}

}  // namespace symport::math
