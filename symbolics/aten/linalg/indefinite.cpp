// L D L' of a symmetric matrix with Bunch and Kaufman's pivoting, in LAPACK's format. D has blocks
// of one or two rows. Both pivots of a block of two are negative.
#include <cmath>

#include "symbolics/aten/linalg/families.h"
#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {
namespace {

// Each is [..., 1, 1].
struct Choice {
  Expr is_pair;
  Expr partner;  // the row to exchange with the block's last
};

Choice choose_pivot(const Expr& a, const Expr& k) {
  const double threshold = (1 + std::sqrt(17.0)) / 8;
  const Expr rows = row_numbers(a);
  const Expr columns = column_numbers(a);
  const Expr own = abs(row(column(a, k), k));
  const Expr below = where(rows > k, abs(column(a, k)), 0);
  const Expr rival = below.argmax(-2, true);
  const Expr column_peak = below.amax({-2}, true);
  const Expr rival_row = abs(rows_in_order(a, rival));
  const Expr row_peak = where(columns < k || columns == rival, 0, rival_row).amax({-1}, true);
  const Expr stays =
      own >= column_peak * threshold || own * row_peak >= column_peak.squared() * threshold;
  return {!stays && rival_row.take_along(-1, rival) < row_peak * threshold, where(stays, k, rival)};
}

// The block [p q; q r] of D that starts at row k.
struct Block {
  Expr p, q, r;

  // Multiplies the pair (x, y) by the inverse.
  Exprs solve(const Expr& x, const Expr& y) const {
    const Expr scale = q * ((p / q) * (r / q) - 1);
    return {(r / q * x - y) / scale, (p / q * y - x) / scale};
  }
};

Expr next_row(const Expr& k, const Expr& a) { return minimum(k + 1, a.dim(-1) - 1); }

Block block_at(const Expr& a, const Expr& k) {
  const Expr next = next_row(k, a);
  return {row(column(a, k), k), row(column(a, k), next), row(column(a, next), next)};
}

// Eliminates the block at k from the rows below it, and leaves the multipliers there.
Expr eliminate(const Expr& a, const Expr& k, const Expr& is_pair) {
  const Expr rows = row_numbers(a);
  const Expr columns = column_numbers(a);
  const Expr first = column(a, k);
  const Expr second = column(a, next_row(k, a));
  const Block block = block_at(a, k);
  const Exprs pair = block.solve(first, second);
  const Expr u = where(is_pair, pair[0], first / where(block.p == 0, 1, block.p));
  const Expr v = where(is_pair, pair[1], 0);
  const Expr last = k + is_pair;
  const Expr rest = a - u * first.transposed() - v * second.transposed();
  return where(rows > last && columns >= k, where(columns > last, rest, where(columns == k, u, v)),
               a);
}

Operand ldl_factor(Builder& g, const Call& call) {
  const Expr a = mirrored(argument_at(g, call, 0));
  const Expr rows = row_numbers(a);
  const Expr columns = column_numbers(a);
  const Exprs start{a, filled(g, with_last_sizes(a, {a.dim(-1), 1}), 0, DType::Int64)};
  const Exprs done = repeat(a.dim(-1), start, [&](const Expr& k, const Exprs& state) {
    const auto [is_pair, partner] = choose_pivot(state[0], k);
    const Expr last = k + is_pair;
    const Expr swap = exchanged(rows, last, partner);
    const Expr swapped =
        rows_in_order(rows_in_order(state[0], swap).transposed(), swap).transposed();
    const Expr reduced = eliminate(where(columns < k, state[0], swapped), k, is_pair);
    // The second row of a pair has its pivot already.
    const Expr is_due = row(state[1], k) == 0;
    const Expr pivot = where(is_pair, -(partner + 1), partner + 1);
    return Exprs{where(is_due, reduced, state[0]),
                 where(is_due && rows >= k && rows <= last, pivot, state[1])};
  });
  const Expr pivots = done[1].squeeze({-1});
  Values results{lower_triangle(done[0]), pivots.to(DType::Int32),
                 first_failure(diagonal(done[0]) == 0 && pivots > 0)};
  results.resize(call.output_count());
  return results;
}

Operand ldl_solve(Builder& g, const Call& call) {
  const Expr a = argument_at(g, call, 0);
  const Expr pivots = argument_at(g, call, 1).to(DType::Int64).trailing(1);
  const Expr b = batched_with(argument_at(g, call, 2), a);
  if (product(b.shape()) == 0) return b;
  const Expr rows = row_numbers(a);
  const Expr paired = pivots.like(pivots < 0);
  const Expr paired_so_far = paired.running_sum(-2);
  const Expr opens_pair = modulo(paired_so_far, 2);
  const Expr closes_pair = paired - opens_pair;
  const Expr lower = where(rows > column_numbers(a) + opens_pair.transposed(), a, 0);
  // A pair's exchange, which is of its second row, comes before the work on its first.
  const auto swap_at = [&](const Expr& x, const Expr& k) {
    const Expr own = k + row(opens_pair, k);
    return rows_in_order(
        x, exchanged(rows, own, where(row(closes_pair, k) == 1, own, abs(row(pivots, k)) - 1)));
  };

  const Expr forward = repeat(a.dim(-1), b, [&](const Expr& k, const Expr& before) {
    const Expr x = swap_at(before, k);
    return x - column(lower, k) * row(x, k);
  });
  const Expr mate = rows + opens_pair - closes_pair;
  const Expr own = diagonal(a).trailing(1);
  const Block blocks{own, mirrored(a).take_along(-1, mate), rows_in_order(own, mate)};
  const Expr scaled =
      where(pivots < 0, blocks.solve(forward, rows_in_order(forward, mate))[0], forward / own);
  return repeat(a.dim(-1), scaled, [&](const Expr& step, const Expr& x) {
    const Expr k = step.like(a.dim(-1) - 1) - step;
    return swap_at(where(rows == k, x - (column(lower, k) * x).sum({-2}, true), x), k);
  });
}

}  // namespace

void register_indefinite(Registry& registry) {
  add_all(registry, {"linalg_ldl_factor", "linalg_ldl_factor_ex"}, ldl_factor);
  add_all(registry, {"linalg_ldl_solve"}, ldl_solve);
}

}  // namespace symport::linalg
