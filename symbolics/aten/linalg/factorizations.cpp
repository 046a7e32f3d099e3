// LU and Cholesky factors, and determinants. Where eager raises for a singular or indefinite
// matrix, the file gives infinities or NaN.
#include <cmath>

#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {
namespace {

Expr unpermuted(const Expr& a) { return row_numbers(a).expand(with_last_sizes(a, {a.dim(-2), 1})); }

Lu checked_lu(Builder& g, const Call& call) {
  if (call.has("pivot") && !call.flag("pivot")) unsupported("pivot=False");
  return factor_lu(operand_at(g, call, 0));
}

Values leading(Values results, const Call& call) {
  results.resize(call.output_count());
  return results;
}

Operand lu_factor(Builder& g, const Call& call) {
  const Lu lu = checked_lu(g, call);
  return leading({lu.factors, lu.pivots, lu.info()}, call);
}

Values unpacked(const Lu& lu) {
  const Expr& a = lu.factors;
  const Dim rank = min(a.dim(-2), a.dim(-1));
  const Expr tall = a.narrow(-1, 0, rank);
  const Expr wide = a.narrow(-2, 0, rank);
  return {row_numbers(a).equals(lu.order.transposed()).to(a.dtype()),
          row_numbers(tall).equals(column_numbers(tall)).where(1, lower_triangle(tall)),
          (row_numbers(wide) > column_numbers(wide)).where(0, wide)};
}

Operand lu(Builder& g, const Call& call) { return unpacked(checked_lu(g, call)); }

Operand lu_unpack(Builder& g, const Call& call) {
  const Expr factors = operand_at(g, call, 0);
  const Expr pivots = operand_at(g, call, 1);
  Values results = unpacked(call.flag("unpack_pivots") ? lu_from(factors, pivots)
                                                       : Lu{factors, pivots, unpermuted(factors)});
  const Value nothing = filled(g, {0}, 0, factors.dtype());
  if (!call.flag("unpack_pivots")) results[0] = nothing;
  if (!call.flag("unpack_data")) results[1] = results[2] = nothing;
  return results;
}

// The pivots of the elimination, each negated if it took an exchange of rows.
Expr signed_pivots(const Lu& lu) {
  const Expr values = diagonal(lu.factors);
  return lu.pivots.equals(column_numbers(lu.pivots) + 1).where(values, -values);
}

Expr product_of(const Expr& x) { return x.with(reduce(x.builder(), "ReduceProd", x, {-1}, false)); }

Operand det(Builder& g, const Call& call) {
  const Lu lu = checked_lu(g, call);
  const Expr result = product_of(signed_pivots(lu));
  return call.output_count() == 1 ? Operand(result) : Values{result, lu.factors, lu.pivots};
}

Values sign_and_log(const Lu& lu) {
  const Expr pivots = signed_pivots(lu);
  return {product_of(pivots.apply("Sign")), pivots.abs().log().sum({-1}), lu.factors, lu.pivots};
}

Operand slogdet(Builder& g, const Call& call) {
  return leading(sign_and_log(checked_lu(g, call)), call);
}

Operand logdet(Builder& g, const Call& call) {
  const Values parts = sign_and_log(checked_lu(g, call));
  return (Expr(g, parts[0]) < 0).where(std::nan(""), parts[1]);
}

Operand cholesky(Builder& g, const Call& call) {
  const Expr given = operand_at(g, call, 0);
  const Expr a = mirrored(call.flag("upper") ? given.transposed() : given);
  const Expr rows = row_numbers(a);
  const Expr columns = column_numbers(a);
  const Expr lower = repeat(a.dim(-1), a, [&](const Expr& k, const Expr& rest) {
    const Expr factor = (rows < k).where(0, column(rest, k) / row(column(rest, k), k).sqrt());
    return (columns > k)
        .where(rest - factor * factor.transposed(), columns.equals(k).where(factor, rest));
  });
  const Expr result = call.flag("upper") ? lower.transposed() : lower;
  return call.output_count() == 1 ? Operand(result)
                                  : Values{result, first_failure(~(diagonal(lower) > 0))};
}

}  // namespace

Lu factor_lu(const Expr& a) {
  Builder& g = a.builder();
  const Dim rank = min(a.dim(-2), a.dim(-1));
  const Expr rows = row_numbers(a);
  const Expr columns = column_numbers(a);
  const Expr steps = counting(g, rank);
  const Exprs start{a, filled(g, joined(batch_of(a), {rank}), 0, DType::Int64), unpermuted(a)};
  const Exprs done = repeat(rank, start, [&](const Expr& k, const Exprs& state) {
    const Expr best = (rows < k).where(-1, column(state[0], k).abs()).argmax(-2, true);
    const Expr swap = exchanged(rows, k, best);
    const Expr x = rows_in_order(state[0], swap);
    const Expr pivot = row(column(x, k), k);
    const Expr multipliers = column(x, k) / pivot.equals(0).where(1, pivot);
    const Expr below = (columns > k).where(x - multipliers * row(x, k), multipliers);
    return Exprs{((rows > k) & (columns >= k)).where(below, x),
                 steps.equals(k).where(best.squeeze({-1}) + 1, state[1]),
                 rows_in_order(state[2], swap)};
  });
  return {done[0], done[1].to(DType::Int32), done[2]};
}

Lu lu_from(const Expr& factors, const Expr& pivots) {
  const Expr targets = pivots.to(DType::Int64).trailing(1) - 1;
  const Expr rows = row_numbers(factors);
  return {factors, pivots,
          repeat(pivots.dim(-1), unpermuted(factors), [&](const Expr& k, const Expr& order) {
            return rows_in_order(order, exchanged(rows, k, row(targets, k)));
          })};
}

void register_factorizations(Registry& registry) {
  const auto add = [&](const Strings& names, const Symbolic& symbolic) {
    for (const std::string& name : names) registry.add("aten::" + name, symbolic);
  };
  add({"linalg_lu_factor", "linalg_lu_factor_ex", "_lu_with_info"}, lu_factor);
  add({"linalg_lu"}, lu);
  add({"lu_unpack"}, lu_unpack);
  add({"det", "linalg_det", "_linalg_det"}, det);
  add({"slogdet", "linalg_slogdet", "_linalg_slogdet"}, slogdet);
  add({"logdet"}, logdet);
  add({"cholesky", "linalg_cholesky", "linalg_cholesky_ex"}, cholesky);
}

}  // namespace symport::linalg
