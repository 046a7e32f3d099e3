// Counting into bins.
#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"
#include "symbolics/aten/math/searching.h"

namespace symport::math {
namespace {

struct Span {
  Expr low;
  Expr high;
};

Expr tally(Expr bins, Expr weights, const Dim& bin_count) {
  Builder& g = bins.builder();
  const Expr wide = weights.widened().expand(bins.shape());
  const Values inputs{full(g, {bin_count}, 0, wide.dtype()), bins, wide};
  const Attributes adding{{"reduction", std::string("add")}};
  return bins.with(g.op("ScatterElements", inputs, adding)).to(weights.dtype());
}

// The elements that are not `inside` go to a further bin, which is dropped.
Expr tally_inside(Expr inside, Expr bins, Expr weights, const Dim& bin_count) {
  const Expr kept = where(inside, bins, bin_count);
  return tally(kept, weights, bin_count + 1).slice(0, 0, bin_count);
}

Operand bincount(Builder& g, const Call& call) {
  const Expr x(g, call.tensor("self", DType::Int64));
  const Expr needed = extreme(Extreme::Greatest, join({x + 1, x.with(g.integers({0}))}, 0), {{0}});
  Expr weights = x.like(1);
  if (call.has("weights")) {
    weights = x.with(call.tensor("weights"));
    if (weights.dtype() != DType::Float32) weights = weights.to(DType::Float64);
  }
  return tally(x, weights, max(max(call.to_dim(needed), 0), call.size("minlength")));
}

Span span_of(Expr x, double high_if_empty) {
  const Expr is_empty = x.with(x.builder().dim(x.dim(0))) == 0;
  return {where(is_empty, 0, extreme(Extreme::Least, x, {{0}})),
          where(is_empty, high_if_empty, extreme(Extreme::Greatest, x, {{0}}))};
}

Span opened(const Span& span, double margin) {
  const Expr extra = (span.low == span.high).to(span.low.dtype()) * margin;
  return {span.low - extra, span.high + extra};
}

Operand histc(Builder& g, const Call& call) {
  const Expr self = argument(g, call, "self");
  const Expr x = floating_argument(g, call, "self").flatten();
  const Dim bin_count = call.size("bins");
  Span span{x.with(call.tensor("min", x.dtype())), x.with(call.tensor("max", x.dtype()))};
  const Expr is_unset = span.low == span.high;
  if (is_unset.literal() != 0) {
    const Span own = opened(span_of(x, 0), 1);
    span = {where(is_unset, own.low, span.low), where(is_unset, own.high, span.high)};
  }
  const Expr places = (x - span.low) * bin_count / (span.high - span.low);
  const Expr bins = minimum(places.widened(), bin_count - 1);
  return tally_inside(x >= span.low && x <= span.high, bins.to(DType::Int64), self.like(1),
                      bin_count);
}

// "bins" is a count or a tensor of edges, or a list with one of these for each coordinate.
Expr edges_of(const Call& call, Expr coordinates, size_t column) {
  const Operand& all_bins = call["bins"];
  const Operand& bins = all_bins.is(Operand::Kind::List) ? all_bins.items().at(column) : all_bins;
  if (bins.is(Operand::Kind::Tensor)) return coordinates.with(bins.value());
  const auto bound = [&](size_t i) {
    return as_expr(coordinates.builder(), call["range"].items().at(i), coordinates.dtype());
  };
  const Span span =
      call.has("range") ? Span{bound(2 * column), bound(2 * column + 1)} : span_of(coordinates, 1);
  const auto [low, high] = opened(span, 0.5);
  return evenly_spaced(low, high, bins.dim() + 1);
}

struct Histogram {
  Value counts;
  Values edges;
};

Histogram histogram_of(const Call& call, const Exprs& columns) {
  const Expr first = columns.at(0);
  Builder& g = first.builder();
  Expr inside(g, g.scalar(1, DType::Bool));
  Expr cells(g, g.integer(0));
  Expr volumes = first.like(1);
  Shape shape;
  Values all_edges;
  for (const Expr& x : columns) {
    const Expr edges = edges_of(call, x, all_edges.size());
    const Dim bin_count = edges.dim(0) - 1;
    const Expr bins =
        bisect(edges.slice(0, 1, -1), x, [](Expr edge, Expr value) { return edge <= value; });
    inside = inside && x >= edges.select(0, 0) && x <= edges.select(0, -1);
    cells = cells * bin_count + bins;
    volumes = volumes.trailing(1) * (edges.slice(0, 1) - edges.slice(0, 0, -1));
    shape.push_back(bin_count);
    all_edges.push_back(edges);
  }
  const Expr weights = call.has("weight") ? argument(g, call, "weight").flatten() : first.like(1);
  Expr counts = tally_inside(inside, cells, weights, product(shape)).reshape(shape);
  if (call.flag("density")) counts = counts / sum(counts, Reduction::of_all(counts)) / volumes;
  return {counts, all_edges};
}

Operand histogram(Builder& g, const Call& call) {
  const auto [counts, edges] = histogram_of(call, {argument(g, call, "self").flatten()});
  return Values{counts, edges.front()};
}

Operand histogramdd(Builder& g, const Call& call) {
  const Expr points = argument(g, call, "self");
  Exprs columns;
  for (int64_t i = 0, count = call.fix(points.dim(-1)); i < count; ++i) {
    columns.push_back(points.select(-1, i).flatten());
  }
  const auto [counts, edges] = histogram_of(call, columns);
  if (call.name() == "aten::histogramdd") return Operand::list({counts, edges});
  return call.name() == "aten::_histogramdd_bin_edges" ? Operand(edges) : Operand(counts);
}

}  // namespace

void register_histograms(Registry& registry) {
  add_all(registry, {"bincount"}, bincount);
  add_all(registry, {"histc"}, histc);
  add_all(registry, {"histogram"}, histogram);
  add_all(registry,
          {"histogramdd", "_histogramdd_bin_edges", "_histogramdd_from_bin_cts",
           "_histogramdd_from_bin_tensors"},
          histogramdd);
}

}  // namespace symport::math
