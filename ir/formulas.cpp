#include "ir/formulas.h"

#include <algorithm>
#include <cmath>

namespace symport {

Limits limits_of(DType dtype) {
  const auto symmetric = [](double greatest) { return Limits{-greatest, greatest}; };
  if (dtype == DType::Float16) return symmetric(0x1.ffcp15);
  if (dtype == DType::BFloat16) return symmetric(0x1.fep127);
  if (dtype == DType::Float32) return symmetric(std::numeric_limits<float>::max());
  if (dtype == DType::Float64) return symmetric(std::numeric_limits<double>::max());
  if (dtype == DType::Bool) return {0, 1};
  const double count = std::exp2(8 * size_of(dtype));
  return is_unsigned(dtype) ? Limits{0, count - 1} : Limits{-count / 2, count / 2 - 1};
}

bool is_zeros(Value value) {
  while (value.producer("Identity") || value.producer("Expand")) value = value.producer()->input(0);
  const Node* fill = value.producer("ConstantOfShape");
  if (fill && !fill->attributes.has("value")) return true;
  const Tensor* elements = fill ? &fill->attributes.tensor("value") : value.constant();
  return elements && value.name().empty() &&
         std::ranges::all_of(elements->reals(), [](double x) { return x == 0; });
}

// The quotient makes up for what was lost in rounding 1 + x.
Expr log1p(Expr x) {
  const Expr sum = x + 1;
  return where(sum == 1 || x == kInfinity, x, log(sum) * (x / (sum - 1)));
}

Expr expm1(Expr x) { return tanh(x * 0.5) * (exp(x) + 1); }

Expr log1p_exp(Expr x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

Expr round_away(Expr x) {
  const Expr whole = floor(abs(x));
  return x.apply("Sign") * (whole + (abs(x) - whole >= 0.5));
}

Expr cubic_kernel(Expr distance, double sharpness) {
  const Expr near = (distance * (sharpness + 2) - (sharpness + 3)) * distance.squared() + 1;
  const Expr far = (((distance - 5) * distance + 8) * distance - 4) * sharpness;
  return where(distance < 1, near, far);
}

}  // namespace symport
