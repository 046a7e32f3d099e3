// Random tensors. They follow PyTorch's distributions, but not its stream of numbers.
#include <numbers>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/promotion.h"

namespace symport::tensor_ops {
namespace {

// The draws of one call, in float32 or, where the result needs it, in float64.
class Draws {
 public:
  Draws(Builder& g, Shape shape, DType result)
      : g_(g),
        shape_(std::move(shape)),
        result_(result),
        working_(result == DType::Float64 || is_integer(result) ? DType::Float64 : DType::Float32) {
  }

  // The like and in-place forms take from `self` whatever they are not given.
  Draws(Builder& g, const Call& call, DType default_dtype)
      : Draws(g, call.has("size") ? call.sizes("size") : shape_of(call["self"]),
              call.dtype("dtype").value_or(call.has("self") ? dtype_of(call, call["self"])
                                                            : default_dtype)) {}

  Value uniform() const { return draw("RandomUniform"); }
  Value normal() const { return draw("RandomNormal"); }
  Value exponential() const {
    return g_.op("Neg", {g_.op("Log", {g_.op("Sub", {number(1), uniform()})})});
  }

  Value number(double value) const { return g_.scalar(value, working_); }
  Value parameter(const Operand& operand) const { return to_tensor(g_, operand, working_); }
  Value scaled(Value x, const Operand& scale, const Operand& offset) const {
    if (scale.constant() != 1) x = g_.op("Mul", {x, parameter(scale)});
    return offset.constant() == 0 ? x : g_.op("Add", {x, parameter(offset)});
  }
  DType dtype() const { return result_; }
  Value result(Value x) const { return cast(g_, x, result_); }

 private:
  Value draw(const std::string& op) const {
    const std::optional<Ints> sizes = constant_sizes(shape_);
    if (sizes && !sizes->empty()) return g_.op(op, {}, {{"shape", *sizes}, {"dtype", working_}});
    return g_.op(op + "Like", {full(g_, shape_, 0, working_)}, {{"dtype", working_}});
  }

  Builder& g_;
  Shape shape_;
  DType result_;
  DType working_;
};

Operand rand(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  Value x = draws.uniform();
  if (size_of(draws.dtype()) == 2) {  // rounding must not reach 1
    x = g.op("Min", {x, draws.number(1 - (draws.dtype() == DType::Float16 ? 0x1p-11 : 0x1p-8))});
  }
  return draws.result(x);
}

Operand randn(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  return draws.result(draws.normal());
}

Operand uniform(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  const Value width = g.op("Sub", {draws.parameter(call["to"]), draws.parameter(call["from"])});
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
  const Value offsets = g.op("Floor", {draws.scaled(draws.uniform(), high - low, Dim(0))});
  // The product can round up to the width itself.
  const Value within = g.op("Min", {offsets, draws.parameter(high - low - 1)});
  return draws.result(draws.scaled(within, Dim(1), low));
}

Operand randint(Builder& g, const Call& call) {
  return integers_between(g, call, call.has("low") ? call.size("low") : 0, call.size("high"));
}

Operand random(Builder& g, const Call& call) {
  if (!call.has("to")) unsupported("random integers with no upper bound 'to'");
  return integers_between(g, call, call.has("from") ? call.size("from") : 0, call.size("to"));
}

Value largest_places(Builder& g, Value keys, const Dim& count) {
  return g.op("TopK", {keys, g.dims({count})}, {{"axis", keys.rank() - 1}}, Outputs{2}).back();
}

Operand randperm(Builder& g, const Call& call) {
  const Dim count = call.size("n");
  const Value keys = Draws(g, {count}, DType::Float64).uniform();
  return cast(g, largest_places(g, keys, count), call.dtype("dtype").value_or(DType::Int64));
}

Operand bernoulli(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  const Value chance = draws.parameter(call[call.has("p") ? "p" : "self"]);
  return draws.result(g.op("Less", {draws.uniform(), chance}));
}

Operand exponential(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  return draws.result(g.op("Div", {draws.exponential(), draws.parameter(call["lambd"])}));
}

Operand log_normal(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  return draws.result(g.op("Exp", {draws.scaled(draws.normal(), call["std"], call["mean"])}));
}

Operand cauchy(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  const Value angle = draws.scaled(draws.uniform(), Operand::real(std::numbers::pi),
                                   Operand::real(-std::numbers::pi / 2));
  return draws.result(draws.scaled(g.op("Tan", {angle}), call["sigma"], call["median"]));
}

Operand geometric(Builder& g, const Call& call) {
  const Draws draws(g, call, call.default_float());
  const Value miss = g.op("Sub", {draws.number(1), draws.parameter(call["p"])});
  const Value waits = g.op("Div", {draws.exponential(), g.op("Neg", {g.op("Log", {miss})})});
  return draws.result(g.op("Add", {g.op("Floor", {waits}), draws.number(1)}));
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
  const Value clocks = g.op("Max", {draws.exponential(), draws.number(0x1p-60)});
  const Value keys = g.op("Div", {draws.parameter(weights), clocks});
  if (!replace) return largest_places(g, keys, count);
  return g.op("ArgMax", {keys}, {{"axis", last + 1}, {"keepdims", 0}});
}

}  // namespace

void register_random(Registry& registry) {
  add_aten(registry, {"rand", "rand_like"}, rand);
  add_aten(registry, {"randn", "randn_like"}, randn);
  add_aten(registry, {"uniform"}, uniform);
  add_aten(registry, {"normal", "normal_functional"}, normal);
  add_aten(registry, {"randint", "randint_like"}, randint);
  add_aten(registry, {"random"}, random);
  add_aten(registry, {"randperm"}, randperm);
  add_aten(registry, {"bernoulli"}, bernoulli);
  add_aten(registry, {"exponential"}, exponential);
  add_aten(registry, {"log_normal"}, log_normal);
  add_aten(registry, {"cauchy"}, cauchy);
  add_aten(registry, {"geometric"}, geometric);
  add_aten(registry, {"multinomial"}, multinomial);
}

}  // namespace symport::tensor_ops
