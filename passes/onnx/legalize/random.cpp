// Random operators. From opset 22, Dropout is the only one that ONNX Runtime has a kernel for.
#include <cmath>
#include <numbers>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

constexpr int kFirstOpsetWithoutRandom = 22;
constexpr int kFloatDigits = 24;

Attributes seed_of(const Site& s) {
  if (!s.attributes.has("seed")) return {};
  return {*s.attributes.find("seed")};
}

// Float32 in [0, 1).
Expr uniform(const Site& s, Shape shape) {
  Builder& g = s.g;
  Attributes seed = seed_of(s);
  // Dropout takes an integer as its seed, and the other operators a float.
  const bool is_integer_seed = s.node.is("Dropout");
  if (s.opset < kFirstOpsetWithoutRandom) {
    if (is_integer_seed && !seed.empty())
      seed.set({"seed", static_cast<double>(seed.integer("seed"))});
    return {g, g.op("RandomUniformLike", {full(g, shape, 0, DType::Float32)}, seed)};
  }
  if (!is_integer_seed && !seed.empty()) seed.set({"seed", std::lround(seed.real("seed"))});
  Reals digits;
  for (int digit = 1; digit <= kFloatDigits; ++digit) digits.push_back(std::exp2(-digit));
  shape.emplace_back(kFloatDigits);
  const Values inputs{full(g, shape, 0, DType::Float32), g.scalar(0.5, DType::Float32),
                      g.scalar(1, DType::Bool)};
  const Expr bits = Expr(g, g.op("Dropout", inputs, seed, Outputs{2})[1]).to(DType::Float32);
  return (bits * bits.vector_like(digits)).sum({-1});
}

bool lacks_random_kernel(const Site& s) {
  return s.opset >= kFirstOpsetWithoutRandom || s.node.output().dtype() == DType::BFloat16 ||
         operand_type(s.node) == DType::BFloat16;
}

Values random_uniform(const Site& s) {
  const double low = s.attributes.real("low", 0);
  const Expr unit = uniform(s, s.node.output().shape());
  return {(unit * (s.attributes.real("high", 1) - low) + low).to(s.node.output().dtype())};
}

// The Box-Muller transform.
Values random_normal(const Site& s) {
  Shape shape = s.node.output().shape();
  shape.insert(shape.begin(), 2);
  const Expr pair = uniform(s, shape);
  const Expr radius = sqrt(log(1 - pair.select(0, 0)) * -2);
  const Expr standard = radius * sin(pair.select(0, 1) * (2 * std::numbers::pi));
  return {(standard * s.attributes.real("scale", 1) + s.attributes.real("mean", 0))
              .to(s.node.output().dtype())};
}

// The greatest of the scores plus Gumbel noise is a sample.
Values multinomial(const Site& s) {
  const Expr unit = maximum(uniform(s, {s[0].dim(0), s.node.output().dim(1), s[0].dim(1)}), 1e-20);
  const Expr scores = -log(-log(unit)) + s[0].unsqueeze({1});
  return {scores.argmax(2).to(s.node.output().dtype())};
}

Values bernoulli(const Site& s) {
  return {(uniform(s, s[0].shape()) < s[0]).to(s.node.output().dtype())};
}

// ONNX Runtime removes a Dropout whose mask is not used, in training mode too.
bool may_be_removed(const Site& s) {
  return s.node.outputs().size() < 2 || s.node.output(1).uses().empty();
}

Values dropout(const Site& s) {
  const bool trains = s.has(2) && constant_integers(s[2]) != Ints{0};
  if (!trains) return {s[0], full(s.g, s[0].shape(), 1, DType::Bool)};
  const Expr given = s.has(1) ? s[1].to(DType::Float32) : number(s.g, 0.5, DType::Float32);
  const Expr ratio = given * s[2];
  const Expr is_kept = !(uniform(s, s[0].shape()) < ratio);
  return {s[0] * (ratio.like(is_kept) / (1 - ratio)), is_kept};
}

}  // namespace

void add_random(Compositions& all) {
  // The definition that ONNX Runtime inlines gives 1 with probability 1 - p.
  all["Bernoulli"] = {bernoulli, always};
  all["Dropout"] = {dropout, may_be_removed};
  all["Multinomial"] = {multinomial, [](const Site& s) {
                          return lacks_random_kernel(s) || s[0].dtype() != DType::Float32;
                        }};
  all["RandomNormal"] = all["RandomNormalLike"] = {random_normal, lacks_random_kernel};
  all["RandomUniform"] = all["RandomUniformLike"] = {random_uniform, lacks_random_kernel};
}

}  // namespace symport::legal
