// Distributions that are drawn by rejection, in float64. Each element gets all its candidates at
// once, along a last axis: ONNX Runtime seeds a random node by its place in its own graph, so the
// bodies of two Loops would draw the same numbers.
#include <cfloat>
#include <cmath>

#include "symbolics/aten/math/gamma_functions.h"
#include "symbolics/aten/tensor/draws.h"
#include "symbolics/aten/tensor/families.h"

namespace symport::tensor_ops {
namespace {

// With so many candidates, all are rejected less than once in 10^8 draws. Each is accepted with a
// chance of at least 0.95 for the gamma distribution, and of 0.7 for the counts.
constexpr int64_t kGammaCandidates = 7;
constexpr int64_t kCountCandidates = 16;
// Counts with a smaller mean are drawn by inversion, and pass kMostInverted as rarely.
constexpr double kLeastRejectedMean = 10;
constexpr int64_t kMostInverted = 36;

// For parameters whose last axis has size 1.
Draws candidates(const Expr& parameter, int64_t count) {
  return {parameter.builder(), with_last_sizes(parameter, {count}), DType::Float64};
}

Expr parameter(Builder& g, const Call& call, size_t position) {
  return argument_at(g, call, position).to(DType::Float64).trailing(1);
}

Expr first_accepted(const Expr& values, const Expr& is_accepted, const Expr& otherwise) {
  const Expr first = is_accepted.to(DType::Float32).argmax(-1, true);
  return where(is_accepted, values, otherwise).take_along(-1, first);
}

// The logarithm of a draw, by Marsaglia and Tsang, "A simple method for generating gamma
// variables". A shape below 1 is raised by 1, and the draw is then scaled by a power of a uniform
// number.
Expr log_gamma_draw(const Expr& alpha) {
  const Expr is_small = alpha < 1;
  const Expr d = where(is_small, alpha + 1, alpha) - 1.0 / 3;
  const Expr x = candidates(alpha, kGammaCandidates).normal();
  const Expr log_uniform = log(1 - candidates(alpha, kGammaCandidates + 1).uniform());
  const Expr root = x / sqrt(d * 9) + 1;
  const Expr log_v = log(maximum(root, DBL_MIN)) * 3;
  const Expr bound = x.squared() / 2 + d * (1 - root.squared() * root + log_v);
  const Expr is_accepted = root > 0 && log_uniform.narrow(-1, 1, kGammaCandidates) < bound;
  const Expr scale = where(is_small, log_uniform.narrow(-1, 0, 1) / maximum(alpha, DBL_MIN), 0);
  return (log(d) + first_accepted(log_v, is_accepted, d.like(0)) + scale).squeeze({-1});
}

// PyTorch keeps its draws above 0, and those of Dirichlet below 1.
double least_normal(DType dtype) {
  return dtype == DType::Float64 ? DBL_MIN : dtype == DType::Float16 ? 0x1p-14 : FLT_MIN;
}

Operand standard_gamma(Builder& g, const Call& call) {
  const DType dtype = argument_at(g, call, 0).dtype();
  return maximum(exp(log_gamma_draw(parameter(g, call, 0))), least_normal(dtype)).to(dtype);
}

Operand dirichlet(Builder& g, const Call& call) {
  const DType dtype = argument_at(g, call, 0).dtype();
  const Expr logs = maximum(log_gamma_draw(parameter(g, call, 0)), std::log(DBL_MIN));
  const Expr weights = exp(logs - logs.amax({-1}, true));
  const int digits = dtype == DType::Float64   ? 53
                     : dtype == DType::Float32 ? 24
                     : dtype == DType::Float16 ? 11
                                               : 8;
  const Expr shares = weights / weights.sum({-1}, true);
  return minimum(maximum(shares, least_normal(dtype)), 1 - std::exp2(-digits)).to(dtype);
}

// A count, from the logarithm of the chance of 0 and the ratio of the chances of k + 1 and k.
Expr inverted(const Expr& log_first, const std::function<Expr(const Expr& k)>& ratio,
              const Expr& uniform) {
  const Expr k = counting(uniform.builder(), kMostInverted - 1, DType::Float64);
  const Expr logs = join({log_first, log(maximum(ratio(k), DBL_MIN))}, -1).running_sum(-1);
  return (exp(logs).running_sum(-1) <= uniform).to(DType::Float64).sum({-1}, true);
}

// Hörmann's transformed rejection, whose hat has these three numbers.
struct Hat {
  Expr a, b, centre;

  // `log_chance` is scaled so that the hat lies above it.
  Expr draw(const Expr& uniforms, const Expr& most,
            const std::function<Expr(const Expr& k)>& log_chance) const {
    const Expr u = uniforms.narrow(-1, 1, kCountCandidates) - 0.5;
    const Expr v = 1 - uniforms.narrow(-1, 1 + kCountCandidates, kCountCandidates);
    const Expr margin = maximum(0.5 - abs(u), 1e-30);
    const Expr proposed = floor((a * 2 / margin + b) * u + centre);
    const Expr k = minimum(maximum(proposed, 0), most);
    const Expr is_under = log(v / (a / margin.squared() + b)) <= log_chance(k);
    return first_accepted(k, proposed == k && is_under, floor(centre));
  }
};

// The first is for inversion.
Expr count_uniforms(const Expr& mean) {
  return candidates(mean, 2 * kCountCandidates + 1).uniform();
}

Expr log_factorial(const Expr& k) { return math::positive_lgamma(k + 1); }

// "The transformed rejection method for generating Poisson random variables", algorithm PTRS.
Operand poisson(Builder& g, const Call& call) {
  const Expr mean = parameter(g, call, 0);
  const Expr uniforms = count_uniforms(mean);
  const Expr few =
      inverted(-mean, [&](const Expr& k) { return mean / (k + 1); }, uniforms.narrow(-1, 0, 1));
  const Expr large = maximum(mean, kLeastRejectedMean);
  const Expr b = sqrt(large) * 2.53 + 0.931;
  const Hat hat{b * 0.02483 - 0.059, b, large + 0.43};
  const Expr many = hat.draw(uniforms, mean.like(0x1p62), [&](const Expr& k) {
    return k * log(large) - log_factorial(k) - (large + log(1.1328 / (b - 3.4) + 1.1239));
  });
  const DType dtype = argument_at(g, call, 0).dtype();
  return where(mean < kLeastRejectedMean, few, many).squeeze({-1}).to(dtype);
}

// "The generation of binomial random variates", algorithm BTRS. It counts the rarer outcome.
Operand binomial(Builder& g, const Call& call) {
  const Expr n = parameter(g, call, 0);
  const Expr chance = parameter(g, call, 1);
  const Expr p = minimum(chance, 1 - chance);
  const Expr mean = n * p;
  const Expr odds = p / (1 - p);
  const Expr uniforms = count_uniforms(mean);
  const Expr few = inverted(
      n * log(1 - p), [&](const Expr& k) { return (n - k) / (k + 1) * odds; },
      uniforms.narrow(-1, 0, 1));
  const Expr deviation = sqrt(mean * (1 - p));
  const Expr b = deviation * 2.53 + 1.15;
  const Hat hat{b * 0.0248 + p * 0.01 - 0.0873, b, mean + 0.5};
  const auto log_weight = [&](const Expr& k) {
    return k * log(odds) - log_factorial(k) - log_factorial(n - k);
  };
  const Expr peak = log_weight(floor((n + 1) * p)) + log((5.1 / b + 2.83) * deviation);
  const Expr many = hat.draw(uniforms, n, [&](const Expr& k) { return log_weight(k) - peak; });
  const Expr rarer = where(mean < kLeastRejectedMean, minimum(few, n), many);
  const DType dtype = argument_at(g, call, 0).dtype();
  return where(chance > 0.5, n - rarer, rarer).squeeze({-1}).to(dtype);
}

}  // namespace

void register_rejection_sampling(Registry& registry) {
  add_all(registry, {"_standard_gamma"}, standard_gamma);
  add_all(registry, {"_sample_dirichlet"}, dirichlet);
  add_all(registry, {"poisson"}, poisson);
  add_all(registry, {"binomial"}, binomial);
}

}  // namespace symport::tensor_ops
