// The derivatives of activations, which autograd records when `forward` takes a gradient.
#include <numbers>

#include "symbolics/aten/math/elementary.h"
#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

// `saved` is the input or the output of the forward operator.
using Derivative = Expr (*)(Expr grad, Expr saved, const Call& call);

Symbolic backward(Derivative formula, size_t saved_at = 1) {
  return [=](Builder& g, const Call& call) -> Operand {
    const DType dtype = result_type({call.at(0), call.at(saved_at)}, call.default_float());
    const Expr grad = as_expr(g, call.at(0), widened(dtype));
    const Expr saved = as_expr(g, call.at(saved_at), widened(dtype));
    return formula(grad, saved, call).to(call.dtype("input_dtype").value_or(dtype));
  };
}

Expr of_tanh(Expr grad, Expr y) { return grad * (1 - y * y); }
Expr of_sigmoid(Expr grad, Expr y) { return grad * (1 - y) * y; }
Expr of_log_sigmoid(Expr grad, Expr x) { return grad * sigmoid(-x); }
Expr of_silu(Expr grad, Expr x) { return grad * sigmoid(x) * (1 + x * (1 - sigmoid(x))); }
Expr of_hardsigmoid(Expr grad, Expr x) { return where(abs(x) < 3, grad / 6, 0); }

Expr of_hardswish(Expr grad, Expr x) {
  return where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad));
}

Expr of_mish(Expr grad, Expr x) {
  const Expr gate = tanh(softplus(x));
  return grad * (gate + x * sigmoid(x) * (1 - gate * gate));
}

Expr of_gelu(Expr grad, Expr x, const Call& call) {
  if (!call.has("approximate") || call.text("approximate") == "none") {
    const Expr density = exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
    return grad * (((x / sqrt2).apply("Erf") + 1) * 0.5 + x * density);
  }
  constexpr double kSlope = sqrt2 * inv_sqrtpi;
  constexpr double kCubic = 0.044715;
  const Expr gate = tanh(x * (1 + x * x * kCubic) * kSlope);
  const Expr inner_slope = (1 + x * x * (3 * kCubic)) * kSlope;
  return grad * 0.5 * (1 + gate + x * (1 - gate * gate) * inner_slope);
}

Expr of_threshold(Expr grad, Expr x, const Call& call) {
  return where(x <= call.real("threshold"), 0, grad);
}

Expr of_hardtanh(Expr grad, Expr x, const Call& call) {
  return where(x <= call.real("min_val") || x >= call.real("max_val"), 0, grad);
}

Expr of_shrink(Expr grad, Expr x, const Call& call) {
  return where(abs(x) <= call.real("lambd"), 0, grad);
}

Expr of_leaky_relu(Expr grad, Expr x, const Call& call) {
  return where(x > 0, grad, grad * call.real("negative_slope"));
}

Expr of_elu(Expr grad, Expr saved, const Call& call) {
  const double scale = call.real("scale");
  const double depth = call.real("alpha") * scale;
  const double input_scale = call.real("input_scale");
  const Expr height =
      call.flag("is_result") ? saved + depth : scaled(exp(scaled(saved, input_scale)), depth);
  return grad * where(saved <= 0, scaled(height, input_scale), scale);
}

Expr of_softplus(Expr grad, Expr x, const Call& call) {
  const Expr steep = scaled(x, call.real("beta"));
  return where(steep > call.real("threshold"), grad, grad * sigmoid(steep));
}

Expr of_logit(Expr grad, Expr x, const Call& call) {
  const bool is_clamped = call.has("eps") && call.real("eps") >= 0;
  const double margin = is_clamped ? call.real("eps") : 0;
  return where(x < margin || x > 1 - margin, is_clamped ? 0 : kNaN, grad / (x * (1 - x)));
}

Expr of_glu(Expr grad, Expr x, const Call& call) {
  const int64_t axis = call.axis("dim", x);
  const Dim half = grad.dim(axis);
  const Expr gate = sigmoid(x.slice(axis, half));
  const Expr both = join({grad * gate, of_sigmoid(grad * x.slice(axis, 0, half), gate)}, axis);
  return both.with_shape(x.shape());
}

Expr of_softmax(Expr grad, Expr y, const Call& call) {
  return y * (grad - sum(grad * y, Reduction::of(call, y).keeping()));
}

Expr of_log_softmax(Expr grad, Expr y, const Call& call) {
  return grad - exp(y) * sum(grad, Reduction::of(call, y).keeping());
}

Operand of_prelu(Builder& g, const Call& call) {
  const Expr grad = argument(g, call, "grad_output");
  const Expr x = argument(g, call, "self");
  return Values{where(x > 0, grad, grad * argument(g, call, "weight")), where(x > 0, 0, grad * x)};
}

// Points that coincide have no gradient.
Operand of_cdist(Builder& g, const Call& call) {
  const double p = call.real("p");
  const Expr difference =
      argument(g, call, "x1").unsqueeze({-2}) - argument(g, call, "x2").unsqueeze({-3});
  const Expr distance = argument(g, call, "cdist").unsqueeze({-1});
  Expr slope = difference.apply("Sign");
  if (p == 0) {
    slope = slope * 0;
  } else if (p == 2) {
    slope = difference / distance;
  } else if (p == kInfinity) {
    slope = where(abs(difference) == distance, slope, 0);
  } else if (p != 1) {
    slope = slope * pow(abs(difference) / distance, p - 1);
  }
  // By position, as its name differs between releases of PyTorch.
  const Expr gradient = argument_at(g, call, 0);
  const Expr terms = where(difference == 0, 0, slope) * gradient.unsqueeze({-1});
  return terms.sum({-2});
}

// What bilinear is made of, and so are its gradients.
Operand trilinear(Builder& g, const Call& call) {
  const auto factor = [&](int i) {
    return Expr(g, call.tensor(fmt::format("i{}", i)))
        .unsqueeze(call.integers(fmt::format("expand{}", i)));
  };
  return (factor(1) * factor(2) * factor(3)).sum(call.integers("sumdim"));
}

}  // namespace

void register_gradients(Registry& registry) {
  add_all(registry, {"tanh_backward"}, in_floats(of_tanh));
  add_all(registry, {"sigmoid_backward"}, in_floats(of_sigmoid));
  add_all(registry, {"log_sigmoid_backward"}, in_floats(of_log_sigmoid));
  add_all(registry, {"silu_backward"}, in_floats(of_silu));
  add_all(registry, {"mish_backward"}, in_floats(of_mish));
  add_all(registry, {"hardsigmoid_backward"}, in_floats(of_hardsigmoid));
  add_all(registry, {"hardswish_backward"}, in_floats(of_hardswish));
  add_all(registry, {"gelu_backward", "infinitely_differentiable_gelu_backward"},
          backward(of_gelu));
  add_all(registry, {"threshold_backward"}, backward(of_threshold));
  add_all(registry, {"hardtanh_backward"}, backward(of_hardtanh));
  add_all(registry, {"hardshrink_backward", "softshrink_backward"}, backward(of_shrink));
  add_all(registry, {"leaky_relu_backward"}, backward(of_leaky_relu));
  add_all(registry, {"elu_backward"}, backward(of_elu, 5));
  add_all(registry, {"softplus_backward"}, backward(of_softplus));
  add_all(registry, {"logit_backward"}, backward(of_logit));
  add_all(registry, {"glu_backward"}, backward(of_glu));
  add_all(registry, {"_softmax_backward_data"}, backward(of_softmax));
  add_all(registry, {"_log_softmax_backward_data"}, backward(of_log_softmax));
  add_all(registry, {"_prelu_kernel_backward"}, of_prelu);
  add_all(registry, {"_cdist_backward"}, of_cdist);
  add_all(registry, {"_trilinear"}, trilinear);
}

}  // namespace symport::math
