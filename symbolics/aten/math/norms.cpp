// Norms and distances.
#include <cmath>

#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

// Above this many points, cdist goes through a matrix product unless it is told otherwise.
constexpr int64_t kFewPoints = 25;

double order_of(const Call& call, std::string_view name) {
  return call.has(name) ? call.real(name) : 2;
}

Symbolic norm(std::string order) {
  return [order = std::move(order)](Builder& g, const Call& call) -> Operand {
    const Expr x = summand(g, call);
    return vector_norm(x, order_of(call, order), Reduction::of(call, x));
  };
}

Operand power_sum(Builder& g, const Call& call) {
  const Expr x = summand(g, call);
  return sum(pow(abs(x.widened()), call.real("ord")), Reduction::of(call, x)).to(x.dtype());
}

// linalg.norm and linalg.matrix_norm, for the orders that need no singular values.
Operand general_norm(Builder& g, const Call& call) {
  const Expr x = summand(g, call);
  const Reduction over = Reduction::of(call, x);
  if (!call.has("ord")) return vector_norm(x, 2, over);
  if (call["ord"].is(Operand::Kind::Text)) {
    if (call.text("ord") != "fro") unsupported("ord='{}' needs singular values", call.text("ord"));
    return vector_norm(x, 2, over);
  }
  const double order = call.real("ord");
  if (over.axes.size() != 2) return vector_norm(x, order, over);
  if (std::abs(order) == 2) unsupported("ord={} needs singular values", order);
  const Ints axes = call.has("dim") ? call.axes("dim", x) : over.axes;
  const size_t summed = std::isinf(order) ? 1 : 0;
  const Expr sums = vector_norm(x, 1, {{axes[summed]}, true});
  const Expr result =
      vector_norm(sums, std::copysign(kInfinity, order), {{axes[1 - summed]}, true});
  return result.squeeze(over.keep_dims ? Ints{} : over.axes);
}

Operand renorm(Builder& g, const Call& call) {
  const Expr self = argument(g, call, "self");
  const Expr x = self.widened();
  const Ints others = axes_except(call.axis("dim", x), x.rank());
  const Expr norms = vector_norm(x, call.real("p"), {others, true});
  const double limit = call.real("maxnorm");
  return (x * where(norms > limit, limit / (norms + 1e-7), 1)).to(self.dtype());
}

Operand dist(Builder& g, const Call& call) {
  const DType dtype = common_type(call, 2);
  const Expr gap = as_expr(g, call.at(0), dtype) - as_expr(g, call.at(1), dtype);
  return vector_norm(gap, call.real("p"), Reduction::of_all(gap));
}

Operand pairwise_distance(Builder& g, const Call& call) {
  const DType dtype = floating_type(call, common_type(call, 2));
  const Expr gap = as_expr(g, call.at(0), dtype) - as_expr(g, call.at(1), dtype) + call.real("eps");
  const Ints last = gap.rank() == 0 ? Ints{} : Ints{gap.rank() - 1};
  return vector_norm(gap, call.real("p"), {last, call.flag("keepdim")});
}

Operand cosine_similarity(Builder& g, const Call& call) {
  const DType dtype = floating_type(call, common_type(call, 2));
  const Expr a = as_expr(g, call.at(0), widened(dtype));
  const Expr b = as_expr(g, call.at(1), widened(dtype));
  const Shape shape = broadcast(a.shape(), b.shape());
  const int64_t axis = call.axis("dim", std::ssize(shape)) - std::ssize(shape);
  const Reduction over{shape.empty() ? Ints{} : Ints{axis}};
  const auto unit = [&](Expr x) {
    if (!shape.empty() && (x.rank() < -axis || x.dim(axis) != shape.end()[axis])) {
      x = x.expand(shape);
    }
    return x / maximum(vector_norm(x, 2, over.keeping()), call.real("eps"));
  };
  return sum(unit(a) * unit(b), over).to(dtype);
}

// |a - b|^2 = |a|^2 + |b|^2 - 2 a.b needs far less memory, and is inexact for close points.
Expr distances_by_product(Expr a, Expr b) {
  const Expr columns = b.move_axis(-1, -2);
  const Expr squares = sum(a * a, {{-1}, true}) + sum(columns * columns, {{-2}, true});
  return sqrt(maximum(squares - matmul(a, columns) * 2, 0));
}

Operand cdist(Builder& g, const Call& call) {
  const Expr first = argument(g, call, "x1");
  const Expr a = first.widened();
  const Expr b(g, call.tensor("x2", a.dtype()));
  const double order = order_of(call, "p");
  const int64_t mode = call.has("compute_mode") ? call.integer("compute_mode") : 0;
  const bool are_many =
      provably_less(kFewPoints, a.dim(-2)) || provably_less(kFewPoints, b.dim(-2));
  if (order == 2 && (mode == 1 || (mode == 0 && are_many))) {
    return distances_by_product(a, b).to(first.dtype());
  }
  const Expr gaps = a.unsqueeze({a.rank() - 1}) - b.unsqueeze({b.rank() - 2});
  return vector_norm(gaps, order, {{-1}}).to(first.dtype());
}

Operand pdist(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "self");
  const Expr rows = x.positions(0);
  const Expr found = (rows < rows.move_axis(0, 1)).apply("NonZero");
  const Dim count = floor_div(x.dim(0) * (x.dim(0) - 1), 2);
  const Expr pairs = found.with_shape({2, count});
  const Expr gaps = x.gather(0, pairs.select(0, 0)) - x.gather(0, pairs.select(0, 1));
  return vector_norm(gaps, call.real("p"), {{1}});
}

}  // namespace

void register_norms(Registry& registry) {
  add_all(registry, {"norm", "frobenius_norm"}, norm("p"));
  add_all(registry, {"linalg_vector_norm"}, norm("ord"));
  add_all(registry, {"linalg__powsum"}, power_sum);
  add_all(registry, {"linalg_norm", "linalg_matrix_norm"}, general_norm);
  add_all(registry, {"renorm"}, renorm);
  add_all(registry, {"dist"}, dist);
  add_all(registry, {"pairwise_distance"}, pairwise_distance);
  add_all(registry, {"cosine_similarity"}, cosine_similarity);
  add_all(registry, {"cdist", "_cdist_forward", "_euclidean_dist"}, cdist);
  add_all(registry, {"pdist", "_pdist_forward"}, pdist);
}

}  // namespace symport::math
