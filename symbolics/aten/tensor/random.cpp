// Random tensors. They follow PyTorch's distributions, but not its stream of numbers.
#include <numbers>

#include "symbolics/aten/math/sorting.h"
#include "symbolics/aten/tensor/draws.h"
#include "symbolics/aten/tensor/families.h"

namespace symport::tensor_ops {
namespace {

Operand rand(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  Expr x = draws.uniform();
  if (size_of(draws.dtype()) == 2) {  // rounding must not reach 1
    x = minimum(x, 1 - (draws.dtype() == DType::Float16 ? 0x1p-11 : 0x1p-8));
  }
  return draws.result(x);
}

Operand randn(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  return draws.result(draws.normal());
}

Operand uniform(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  const Value width = draws.parameter(call["to"]) - draws.parameter(call["from"]);
  return draws.result(draws.scaled(draws.uniform(), width, call["from"]));
}

Operand normal(Builder& g, const Call& call) {
  const Draws draws = call.has("self") || call.has("size")
                          ? Draws(g, call, call.default_float())
                          : Draws(g, broadcast(shape_of(call["mean"]), shape_of(call["std"])),
                                  call.promoted({"mean", "std"}));
  return draws.result(draws.scaled(draws.normal(), call["std"], call["mean"]));
}

Operand integers_between(Builder& g, const Call& call, const Dim& low, const Dim& high) {
  const Draws draws(g, call, DType::Int64);
  const Expr offsets = floor(draws.scaled(draws.uniform(), high - low, Dim(0)));
  // The product can round up to the width itself.
  return draws.result(draws.scaled(minimum(offsets, high - low - 1), Dim(1), low));
}

Operand randint(Builder& g, const Call& call) {
  return integers_between(g, call, call.has("low") ? call.size("low") : 0, call.size("high"));
}

Operand random(Builder& g, const Call& call) {
  if (!call.has("to")) unsupported("random integers with no upper bound 'to'");
  return integers_between(g, call, call.has("from") ? call.size("from") : 0, call.size("to"));
}

Expr largest_places(Expr keys, const Dim& count) {
  return math::top_keys(keys, -1, count, math::Extreme::Greatest).indices;
}

Operand randperm(Builder& g, const Call& call) {
  const Dim count = call.size("n");
  const Expr keys = Draws(g, {count}, DType::Float64).uniform();
  return largest_places(keys, count).to(call.dtype("dtype").value_or(DType::Int64));
}

Operand bernoulli(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  const Value chance = draws.parameter(call[call.has("p") ? "p" : "self"]);
  return draws.result(draws.uniform() < chance);
}

Operand exponential(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  return draws.result(draws.exponential() / draws.parameter(call["lambd"]));
}

Operand log_normal(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  return draws.result(exp(draws.scaled(draws.normal(), call["std"], call["mean"])));
}

Operand cauchy(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  const Expr angle = (draws.uniform() - 0.5) * std::numbers::pi;
  return draws.result(draws.scaled(angle.apply("Tan"), call["sigma"], call["median"]));
}

Operand geometric(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  const Expr rate = -log(1 - draws.parameter(call["p"]));
  return draws.result(floor(draws.exponential() / rate) + 1);
}

// A race of exponential clocks, each as fast as its weight: the first to ring are the sample.
Operand multinomial(Builder& g, const Call& call) {
  Value weights = call.tensor("self");
  const Dim count = call.size("num_samples");
  const int64_t last = weights.rank() - 1;
  const bool replace = call.flag("replacement");
  Shape shape = weights.shape();
  if (replace) {
    shape = splice(shape, last, last, {count});
    weights = unsqueeze(g, weights, {last});
  }
  const Draws draws(g, shape, weights.dtype());
  const Expr keys = draws.parameter(weights) / maximum(draws.exponential(), 0x1p-60);
  return replace ? keys.argmax(-1) : largest_places(keys, count);
}

}  // namespace

void register_random(Registry& registry) {
  add_all(registry, {"rand", "rand_like"}, rand);
  add_all(registry, {"randn", "randn_like"}, randn);
  add_all(registry, {"uniform"}, uniform);
  add_all(registry, {"normal", "normal_functional"}, normal);
  add_all(registry, {"randint", "randint_like"}, randint);
  add_all(registry, {"random"}, random);
  add_all(registry, {"randperm"}, randperm);
  add_all(registry, {"bernoulli"}, bernoulli);
  add_all(registry, {"exponential"}, exponential);
  add_all(registry, {"log_normal"}, log_normal);
  add_all(registry, {"cauchy"}, cauchy);
  add_all(registry, {"geometric"}, geometric);
  add_all(registry, {"multinomial"}, multinomial);
}

}  // namespace symport::tensor_ops
