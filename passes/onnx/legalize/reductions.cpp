// Reductions along axes, and scatters that reduce.
#include <algorithm>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

bool keeps_dims(const Site& s) { return s.attributes.integer("keepdims", 1) != 0; }

// Nothing if they are computed at run time.
std::optional<Ints> reduced_axes(const Site& s) {
  std::optional<Ints> axes = s.has(1) ? constant_integers(s[1]) : Ints();
  if (!axes || !s[0].type().has_shape) return std::nullopt;
  if (axes->empty() && !s.flag("noop_with_empty_axes")) return all_axes(s[0].rank());
  for (int64_t& axis : *axes) axis = normalize_axis(axis, s[0].rank());
  return axes;
}

bool may_be_empty(Value x) { return x.type().has_shape && !provably_less(0, product(x.shape())); }

// ONNX Runtime ignores a negative axis when the input is empty.
bool has_negative_axis(const Site& s) {
  const Ints axes = constant_integers(s[1]).value_or(Ints());
  return may_be_empty(s[0]) && std::ranges::any_of(axes, [](int64_t axis) { return axis < 0; });
}

Values reduction(const Site& s) {
  const std::optional<Ints> axes = reduced_axes(s);
  if (!axes) return {};
  if (axes->empty()) return {s[0].unsqueeze({0}).reduce(s.node.op(), {0})};
  return {s[0].reduce(s.node.op(), *axes, keeps_dims(s))};
}

// ONNX Runtime can order two int64 wrongly if they differ by 2^31 or more, and gives 0 for the
// extreme of no integers.
bool misses_extreme(const Site& s) {
  const std::optional<Ints> axes = reduced_axes(s);
  if (!axes || axes->empty() || is_floating(s[0].dtype())) return false;
  return s[0].dtype() == DType::Int64 ||
         std::ranges::any_of(*axes, [&](int64_t axis) { return s.may_be_zero(s[0].dim(axis)); });
}

int64_t least_integer(DType dtype) {
  return dtype == DType::Bool || is_unsigned(dtype) ? 0 : INT64_MIN >> (64 - 8 * size_of(dtype));
}

Values extreme(const Site& s) {
  if (!misses_extreme(s)) return reduction(s);
  const bool is_max = s.node.is("ReduceMax");
  const DType dtype = s[0].dtype();
  const int64_t greatest = dtype == DType::Bool ? 1 : ~least_integer(dtype);
  const Value neutral = s.g.integer(is_max ? least_integer(dtype) : greatest, dtype);
  const Ints axes = *reduced_axes(s);
  Expr x = s[0];
  for (const int64_t axis : axes) {
    if (!provably_less(0, x.dim(axis))) x = x.padded(axis, 0, 1, neutral);
    const Value place = s.g.op(is_max ? "ArgMax" : "ArgMin", {x}, {{"axis", axis}});
    x = x.take_along(axis, place);
  }
  return {keeps_dims(s) ? x : x.squeeze(axes)};
}

Values arg_extreme(const Site& s) {
  const int64_t axis = s.node.axis("axis", 0);
  const Attributes plain{{"axis", axis}, {"keepdims", keeps_dims(s)}};
  if (!s.flag("select_last_index")) return s.again({s[0]}, plain);
  const Expr from_end = s[0].with(s.again({s[0].flip(axis)}, plain)[0]);
  return {from_end.like(s[0].dim(axis) - 1) - from_end};
}

// Before opset 13 these take all axes from the given one as one.
Values softmax(const Site& s) {
  const int64_t axis = s.node.axis("axis", -1);
  const Value last = s.again({swap_axes(s.g, s[0], axis, -1)}, {{"axis", -1}})[0];
  return {swap_axes(s.g, last, axis, -1)};
}

// Each round takes the first update that is left for each row, so it scatters to distinct rows.
Value scatter_in_rounds(const Site& s, Value matrix, const Expr& rows, const Expr& updates) {
  const std::string reduction = s.attributes.text("reduction");
  const std::string op = reduction == "add"   ? "Add"
                         : reduction == "mul" ? "Mul"
                         : reduction == "max" ? "Max"
                                              : "Min";
  Builder& g = s.g;
  const auto has_any = [&](Value vector) { return rows.with(g.dim(vector.dim(0))) > 0; };
  const auto round = [&](Value, const Values& state) -> Builder::Iteration {
    const Expr sofar = rows.with(state[0]);
    const Expr left = rows.with(state[1]);
    const Values distinct = g.op("Unique", {rows.gather(0, left)}, {}, Outputs{2});
    const Expr merged =
        apply(op, sofar.gather(0, distinct[0]), updates.gather(0, left.gather(0, distinct[1])));
    const Value next = g.op("ScatterND", {sofar, unsqueeze(g, distinct[0], {1}), merged});
    const Value stays =
        g.op("ScatterElements", {left > -1, distinct[1], rows.with(distinct[1]) < 0});
    const Value rest = g.op("Compress", {left, stays}, {{"axis", 0}});
    return {{next, rest}, has_any(rest)};
  };
  return g.loop({}, has_any(rows), {matrix, s.counting(rows.dim(0))}, round)[0];
}

Values scatter(const Site& s) {
  const bool by_tuples = s.node.is("ScatterND");
  const Shape& shape = s[0].shape();
  const std::optional<int64_t> depth = by_tuples ? s[1].dim(-1).constant() : s[0].rank();
  if (!depth) return {};
  const Shape outer(shape.begin(), shape.begin() + *depth);
  const Dim width = product(Shape(shape.begin() + *depth, shape.end()));
  const Value numbers = s.counting(product(outer)).reshape(outer);
  const Expr rows = s[0].with(
      s.g.op(by_tuples ? "GatherND" : "GatherElements", {numbers, s[1]}, s.without({"reduction"})));
  const Dim count = product(rows.shape());
  const Value matrix = scatter_in_rounds(s, s[0].reshape({product(outer), width}),
                                         rows.reshape({count}), s[2].reshape({count, width}));
  return {reshape(s.g, matrix, shape)};
}

}  // namespace

void add_reductions(Compositions& all) {
  for (const char* op : {"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMean",
                         "ReduceProd", "ReduceSum", "ReduceSumSquare"}) {
    all[op] = {reduction, has_negative_axis};
  }
  all["ReduceMax"] = all["ReduceMin"] = {
      extreme, [](const Site& s) { return has_negative_axis(s) || misses_extreme(s); }};
  all["ArgMax"] = all["ArgMin"] = {
      arg_extreme,
      [](const Site& s) { return s.attributes.integer("axis", 0) < 0 && may_be_empty(s[0]); }};
  all["Hardmax"] = all["LogSoftmax"] = all["Softmax"] = {softmax};
  all["ScatterElements"] = all["ScatterND"] = {scatter};
}

}  // namespace symport::legal
