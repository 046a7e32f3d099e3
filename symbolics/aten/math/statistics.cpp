// Variance and covariance.
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

double correction_of(const Call& call) {
  if (call.has("unbiased")) return call.flag("unbiased") ? 1 : 0;
  return call.has("correction") ? call.real("correction") : 1;
}

struct Spread {
  bool take_root;
  bool with_mean;

  Operand operator()(Builder& g, const Call& call) const {
    const Expr self = argument(g, call, "self");
    const Expr x = self.widened();
    const Reduction over = Reduction::of(call, x);
    const double correction = correction_of(call);
    const Expr centre = mean(x, over.keeping());
    const Expr squares = (x - centre) * (x - centre);
    const Expr variance = correction == 0
                              ? mean(squares, over)
                              : sum(squares, over) / maximum(x.like(over.count(x)) - correction, 0);
    const Expr spread = (take_root ? sqrt(variance) : variance).to(self.dtype());
    if (!with_mean) return spread;
    return Values{spread, centre.squeeze(over.keep_dims ? Ints{} : over.axes).to(self.dtype())};
  }
};

// Of the rows of "self", as a matrix even if there is one row.
Expr covariance_matrix(Builder& g, const Call& call) {
  Expr x = floating_argument(g, call, "self").widened();
  if (x.rank() < 2) x = x.reshape({1, product(x.shape())});

  Expr weights = filled(g, {x.dim(1)}, 1, x.dtype());
  if (call.has("fweights")) weights = weights * call.tensor("fweights");
  if (call.has("aweights")) weights = weights * call.tensor("aweights");

  const Expr total = sum(weights, {{0}});
  const Expr centred = x - sum(x * weights, {{1}, true}) / total;
  Expr correction = x.like(correction_of(call));
  if (call.has("aweights")) {
    correction = correction * sum(weights * call.tensor("aweights"), {{0}}) / total;
  }
  return matmul(centred, (centred * weights).move_axis(0, 1)) / maximum(total - correction, 0);
}

// One variable gives a scalar.
Expr as_result(Expr matrix, const Call& call) {
  const Expr result = matrix.to(floating_type(call, call.tensor("self").dtype()));
  return call.decide_equal(matrix.dim(0), 1) ? result.reshape({}) : result;
}

Operand covariance(Builder& g, const Call& call) {
  return as_result(covariance_matrix(g, call), call);
}

Operand correlation(Builder& g, const Call& call) {
  const Expr matrix = covariance_matrix(g, call);
  const Expr deviations = sqrt(matrix.take_along(1, matrix.positions(0)));
  return as_result(clamp(matrix / deviations / deviations.move_axis(0, 1), -1, 1), call);
}

}  // namespace

void register_statistics(Registry& registry) {
  add_all(registry, {"var"}, Spread{.take_root = false, .with_mean = false});
  add_all(registry, {"std"}, Spread{.take_root = true, .with_mean = false});
  add_all(registry, {"var_mean"}, Spread{.take_root = false, .with_mean = true});
  add_all(registry, {"std_mean"}, Spread{.take_root = true, .with_mean = true});
  add_all(registry, {"cov"}, covariance);
  add_all(registry, {"corrcoef"}, correlation);
}

}  // namespace symport::math
