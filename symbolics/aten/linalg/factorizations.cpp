// LU and Cholesky factors, and determinants. Where eager raises for a singular or indefinite
// matrix, the file gives infinities or NaN.

#include "symbolics/aten/linalg/families.h"
#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {
namespace {

Expr unpermuted(const Expr& a) { return row_numbers(a).expand(with_last_sizes(a, {a.dim(-2), 1})); }

Lu checked_lu(Builder& g, const Call& call) {
  if (call.has("pivot") && !call.flag("pivot")) unsupported("pivot=False");
  return factor_lu(argument_at(g, call, 0));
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
  return {(row_numbers(a) == lu.order.transposed()).to(a.dtype()),
          where(row_numbers(tall) == column_numbers(tall), 1, lower_triangle(tall)),
          where(row_numbers(wide) > column_numbers(wide), 0, wide)};
}

Operand lu(Builder& g, const Call& call) { return unpacked(checked_lu(g, call)); }

Operand lu_unpack(Builder& g, const Call& call) {
  const Expr factors = argument_at(g, call, 0);
  const Expr pivots = argument_at(g, call, 1);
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
  return where(lu.pivots == column_numbers(lu.pivots) + 1, values, -values);
}

Expr product_of(const Expr& x) { return x.reduce("ReduceProd", {-1}); }

Operand det(Builder& g, const Call& call) {
  const Lu lu = checked_lu(g, call);
  const Expr result = product_of(signed_pivots(lu));
  return call.output_count() == 1 ? Operand(result) : Values{result, lu.factors, lu.pivots};
}

Values sign_and_log(const Lu& lu) {
  const Expr pivots = signed_pivots(lu);
  return {product_of(pivots.apply("Sign")), log(abs(pivots)).sum({-1}), lu.factors, lu.pivots};
}

Operand slogdet(Builder& g, const Call& call) {
  return leading(sign_and_log(checked_lu(g, call)), call);
}

Operand logdet(Builder& g, const Call& call) {
  const Values parts = sign_and_log(checked_lu(g, call));
  return where(Expr(g, parts[0]) < 0, kNaN, parts[1]);
}

Operand cholesky(Builder& g, const Call& call) {
  const Expr given = argument_at(g, call, 0);
  const Expr a = mirrored(call.flag("upper") ? given.transposed() : given);
  const Expr rows = row_numbers(a);
  const Expr columns = column_numbers(a);
  const Expr lower = repeat(a.dim(-1), a, [&](const Expr& k, const Expr& rest) {
    const Expr factor = where(rows < k, 0, column(rest, k) / sqrt(row(column(rest, k), k)));
    return where(columns > k, rest - factor * factor.transposed(),
                 where(columns == k, factor, rest));
  });
  const Expr result = call.flag("upper") ? lower.transposed() : lower;
  return call.output_count() == 1 ? Operand(result)
                                  : Values{result, first_failure(!(diagonal(lower) > 0))};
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
    const Expr best = where(rows < k, -1, abs(column(state[0], k))).argmax(-2, true);
    const Expr swap = exchanged(rows, k, best);
    const Expr x = rows_in_order(state[0], swap);
    const Expr pivot = row(column(x, k), k);
    const Expr multipliers = column(x, k) / where(pivot == 0, 1, pivot);
    const Expr below = where(columns > k, x - multipliers * row(x, k), multipliers);
    return Exprs{where(rows > k && columns >= k, below, x),
                 where(steps == k, best.squeeze({-1}) + 1, state[1]),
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
  add_all(registry, {"linalg_lu_factor", "linalg_lu_factor_ex", "_lu_with_info"}, lu_factor);
  add_all(registry, {"linalg_lu"}, lu);
  add_all(registry, {"lu_unpack"}, lu_unpack);
  add_all(registry, {"det", "linalg_det", "_linalg_det"}, det);
  add_all(registry, {"slogdet", "linalg_slogdet", "_linalg_slogdet"}, slogdet);
  add_all(registry, {"logdet"}, logdet);
  add_all(registry, {"cholesky", "linalg_cholesky", "linalg_cholesky_ex"}, cholesky);
}

}  // namespace symport::linalg
