#include "symbolics/aten/linalg/jacobi.h"

#include "symbolics/aten/math/sorting.h"

namespace symport::linalg {
namespace {

constexpr int64_t kMostSweeps = 40;
// Rows are orthogonal enough when their product is below this share of their lengths,
constexpr double kTolerance = 1e-14;
// or below this, in a matrix whose largest element is 1.
constexpr double kNegligible = 1e-60;

// A round-robin tournament. Row i meets row half + i, and then all but row 0 move on by one seat.
Expr next_seats(Builder& g, const Dim& half) {
  const Expr seat = counting(g, half * 2);
  const Expr moved = where(seat == half * 2 - 1, half - 1, where(seat < half, seat - 1, seat + 1));
  const Expr stays = seat == 0 || seat.like(half) == 1;
  return where(stays, seat, where(seat == 1, half, moved));
}

// Makes each pair of rows orthogonal in its first `width` columns. Also counts the pairs that were
// not.
Exprs rotate_pairs(const Expr& x, const Dim& half, const Dim& width) {
  const Expr top = x.narrow(-2, 0, half);
  const Expr bottom = x.narrow(-2, half, half);
  const auto dot = [&](const Expr& a, const Expr& b) {
    return (a.narrow(-1, 0, width) * b.narrow(-1, 0, width)).sum({-1}, true);
  };
  const Expr overlap = dot(top, bottom);
  const Expr is_skew =
      abs(overlap) > sqrt(dot(top, top) * dot(bottom, bottom)) * kTolerance + kNegligible;
  const Expr ratio = (dot(bottom, bottom) - dot(top, top)) / (overlap * 2);
  const Expr root = sqrt(ratio.squared() + 1);
  const Expr tangent = where(is_skew, 1 / where(ratio < 0, ratio - root, ratio + root), 0);
  const Expr cosine = 1 / sqrt(tangent.squared() + 1);
  const Exprs halves{(top - bottom * tangent) * cosine, (bottom + top * tangent) * cosine};
  return {join(halves, -2), x.like(is_skew).sum(all_axes(x.rank()))};
}

Expr orthogonalize_rows(const Expr& given, const Dim& width) {
  Builder& g = given.builder();
  const Dim half = max(ceil_div(given.dim(-2), 2), 1);
  const Expr padded = given.padded(-2, 0, half * 2 - given.dim(-2));
  const Value start = g.with_shape(padded, with_last_sizes(given, {half * 2, given.dim(-1)}));
  const Expr seats = next_seats(g, half);
  const auto sweep = [&](Value /*index*/, const Values& carried) {
    const Exprs done = repeat(half * 2 - 1, Exprs{given.with(carried[0]), given.like(0)},
                              [&](const Expr&, const Exprs& state) {
                                const Exprs round = rotate_pairs(state[0], half, width);
                                return Exprs{round[0].gather(-2, seats), state[1] + round[1]};
                              });
    return Builder::Iteration{{done[0]}, done[1] > 0};
  };
  // After a whole sweep, every row is back in its seat.
  return given.with(g.loop(g.integer(kMostSweeps), {}, {start}, sweep)[0])
      .narrow(-2, 0, given.dim(-2));
}

// Either answer gives a right graph, but the work grows with the square of the rows.
bool is_likely_tall(const Expr& a) {
  const Dim excess = a.dim(-2) - a.dim(-1);
  return provably_less(0, excess) || excess.evaluate(a.builder().model().dims.example()) > 0;
}

// `count` orthonormal columns. They start with those of w, but for any that is zero. Householder
// reflections take w to the axes, and then take the axes back.
Expr completed(const Expr& w, const Dim& count) {
  const Expr rows = row_numbers(w);
  const Expr columns = column_numbers(w);
  const auto reflect = [](const Expr& x, const Expr& normal) {
    return x - normal * (normal * x).sum({-2}, true);
  };
  // Each column that is done gives its place to its reflection's normal, of length sqrt(2).
  const Expr normals = repeat(w.dim(-1), w, [&](const Expr& step, const Expr& x) {
    const Expr tail = where(rows < step, 0, column(x, step));
    const Expr length = sqrt(tail.squared().sum({-2}, true));
    const Expr shift = where(length == 0, 1, where(row(tail, step) < 0, -length, length));
    const Expr direction = tail + where(rows == step, shift, 0);
    const Expr normal = direction * sqrt(2 / direction.squared().sum({-2}, true));
    return where(columns < step, x, where(columns == step, normal, reflect(x, normal)));
  });
  const Expr axes = batched_with(identity(w.builder(), w.dim(-2), count, w.dtype()), w);
  const Expr q = repeat(w.dim(-1), axes, [&](const Expr& step, const Expr& x) {
    return reflect(x, column(normals, step.like(w.dim(-1) - 1) - step));
  });
  return where((q * w.with_length(-1, count)).sum({-2}, true) < 0, -q, q);
}

}  // namespace

Singular::Singular(const Expr& a, bool keep_vectors)
    : is_tall_(is_likely_tall(a)),
      rotated_((is_tall_ ? a.transposed() : a).to(DType::Float64)),
      rotation_(a.with({})),
      lengths_(a.with({})),
      values_(a.with({})) {
  Builder& g = a.builder();
  const Dim rows = rotated_.dim(-2);
  const Dim width = rotated_.dim(-1);
  const Shape values_shape = joined(batch_of(a), {min(rows, width)});
  const Expr one = identity(g, rows, rows, DType::Float64).expand(with_last_sizes(a, {rows, rows}));
  if (product(a.shape()) == 0) {
    rotation_ = one;
    lengths_ = filled(g, joined(batch_of(a), {rows}), 0, DType::Float64);
    values_ = filled(g, values_shape, 0, DType::Float64);
    return;
  }
  const Expr peak = abs(rotated_).amax({-2, -1}, true);
  const Expr unit = where(peak == 0, 1, peak);
  const Expr scaled = rotated_ / unit;
  const Expr done = orthogonalize_rows(keep_vectors ? join({scaled, one}, -1) : scaled, width);
  const Expr orthogonal = done.narrow(-1, 0, width);
  rotated_ = orthogonal * unit;
  if (keep_vectors) rotation_ = done.narrow(-1, width, rows);
  lengths_ = sqrt(orthogonal.squared().sum({-1})) * unit.squeeze({-1});
  values_ = math::top_keys(lengths_, -1, values_shape.back(), math::Extreme::Greatest).values;
}

Expr Singular::vectors(bool of_rotation, bool is_full) const {
  const Dim count = of_rotation && is_full ? rotation_.dim(-1) : values_.dim(-1);
  const Expr order =
      math::top_keys(lengths_, -1, count, math::Extreme::Greatest).indices.trailing(1);
  if (of_rotation) return rows_in_order(rotation_, order).transposed();
  const Expr units = rotated_ / where(lengths_ == 0, 1, lengths_).trailing(1);
  return completed(rows_in_order(units, order).transposed(), is_full ? units.dim(-1) : count);
}

Expr Singular::pseudo_inverse(const Expr& cutoff) const {
  // With more rows than columns, the shortest ones hold only rounding errors.
  const Expr least = -(-values_).amax({-1}, true);
  const Expr counts = lengths_ > cutoff && lengths_ > least * 0.5;
  const Expr result = matmul(
      (rotated_ * where(counts, 1 / lengths_.squared(), 0).trailing(1)).transposed(), rotation_);
  return is_tall_ ? result.transposed() : result;
}

}  // namespace symport::linalg
