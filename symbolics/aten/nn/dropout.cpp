// Runtimes take the Dropout operator for a leftover of training and remove it, so masks are drawn
// with RandomUniformLike.
#include "symbolics/aten/nn/dropout.h"

#include <cmath>

#include "symbolics/aten/nn/families.h"

namespace symport::nn {
namespace {

Expr draw_kept(const Expr& like, double p) {
  return like.apply("RandomUniformLike", {{"dtype", DType::Float32}}) >= p;
}

Expr masked(const Expr& x, const Expr& kept, double p) {
  return x * (x.like(kept) * (p == 1 ? 0 : 1 / (1 - p)));
}

// Keeps the mean and the variance that SELU gives.
Expr alpha_masked(const Expr& x, const Expr& kept, double p) {
  if (p == 1) return x * 0;
  constexpr double kSaturation = 1.7580993408473766;
  const double scale = 1 / std::sqrt((kSaturation * kSaturation * p + 1) * (1 - p));
  return (where(kept, x, -kSaturation) + kSaturation * p) * scale;
}

struct Dropout {
  bool whole_channels;
  Expr (*apply)(const Expr& x, const Expr& kept, double p);

  Operand operator()(Builder& g, const Call& call) const {
    if (!call.flag("train") || call.real("p") == 0) return call.at(0);
    const Expr x = argument_at(g, call, 0);
    const Expr units =
        whole_channels ? filled(g, sizes_between(x, 0, 2), 0, DType::Float32).trailing(x.rank() - 2)
                       : x;
    return apply(x, draw_kept(units, call.real("p")), call.real("p"));
  }
};

Operand native_dropout(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "input");
  const double p = call.real("p");
  if (p == 0 || (call.has("train") && !call.flag("train"))) {
    return Values{x, full(g, x.shape(), 1, DType::Bool)};
  }
  const Expr kept = draw_kept(x, p);
  return Values{masked(x, kept, p), kept};
}

Operand native_dropout_backward(Builder& g, const Call& call) {
  const Expr grad(g, call.tensor("grad_output", call.promoted({"grad_output", "mask", "scale"})));
  return grad * call.tensor("mask") * call.real("scale");
}

}  // namespace

Expr drop(const Expr& x, double p) { return p == 0 ? x : masked(x, draw_kept(x, p), p); }

void register_dropout(Registry& registry) {
  registry.add("aten::dropout", Dropout{false, masked});
  registry.add("aten::feature_dropout", Dropout{true, masked});
  registry.add("aten::alpha_dropout", Dropout{false, alpha_masked});
  registry.add("aten::feature_alpha_dropout", Dropout{true, alpha_masked});
  registry.add("aten::native_dropout", native_dropout);
  registry.add("aten::native_dropout_backward", native_dropout_backward);
}

}  // namespace symport::nn
