// Operators that make new elements. The random ones draw from ATen's default generator, unless
// kernels/draws.h says otherwise, and ignore the attribute "seed".
#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <cmath>
#include <numbers>

#include "kernels/draws.h"
#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

Results constant(const Arguments& in) {
  const Attributes& a = in.attributes;
  if (a.has("value_int")) return at::scalar_tensor(a.integer("value_int"), at::kLong);
  if (a.has("value_ints")) return index_tensor(a.integers("value_ints"));
  if (a.has("value_float")) return at::scalar_tensor(a.real("value_float"), at::kFloat);
  if (a.has("value_floats")) return at::tensor(a.reals("value_floats"), at::kFloat);
  return to_aten(a.tensor("value"));
}

Results constant_of_shape(const Arguments& in) {
  if (!in.attributes.has("value")) return at::zeros(in.integers(0), at::kFloat);
  const at::Tensor element = to_aten(in.attributes.tensor("value"));
  return at::empty(in.integers(0), element.options()).copy_(element.reshape({}));
}

Results range(const Arguments& in) {
  if (in[2].eq(0).item<bool>()) fail("the step is zero");
  const at::ScalarType wide = in[0].is_floating_point() ? at::kDouble : at::kLong;
  const at::Tensor start = in[0].to(wide).reshape({});
  const at::Tensor step = in[2].to(wide).reshape({});
  const at::Tensor span = in[1].to(wide) - start;
  const at::Tensor count =
      wide == at::kDouble ? (span / step).ceil() : -at::div(-span, step, "floor");
  return (start + at::arange(count.clamp_min(0).item<int64_t>(), wide) * step)
      .to(in[0].scalar_type());
}

Results eye_like(const Arguments& in) {
  if (in[0].dim() != 2) fail("the input must have rank 2");
  const at::Tensor eye = at::zeros(in[0].sizes(), in.element_type("dtype", in[0].scalar_type()));
  eye.diagonal(in.attributes.integer("k", 0)).fill_(1);
  return eye;
}

at::Tensor cosine_window(const Arguments& in, const Reals& coefficients) {
  const int64_t size = in.integer(0);
  const double period = in.flag("periodic", true) ? size : size - 1;
  const at::Tensor angle = at::arange(size, at::kDouble) * (2 * std::numbers::pi / period);
  at::Tensor window = at::zeros_like(angle);
  for (int k = 0; k < std::ssize(coefficients); ++k) window += coefficients[k] * (angle * k).cos();
  return window.to(in.element_type("output_datatype", at::kFloat));
}

thread_local std::optional<at::Generator> generator;

// For an operator that takes either a shape or a tensor to be like.
at::Tensor blank(const Arguments& in) {
  if (in.has(0)) return at::empty(in[0].sizes(), in.element_type("dtype", in[0].scalar_type()));
  return at::empty(in.attributes.integers("shape"), in.element_type("dtype", at::kFloat));
}

Results random_normal(const Arguments& in) {
  return blank(in).normal_(in.real("mean", 0), in.real("scale", 1), generator);
}

Results random_uniform(const Arguments& in) {
  return blank(in).uniform_(in.real("low", 0), in.real("high", 1), generator);
}

Results multinomial(const Arguments& in) {
  return at::multinomial(at_least_float(in[0]).softmax(1), in.attributes.integer("sample_size", 1),
                         true, generator)
      .to(in.element_type("dtype", at::kInt));
}

Results dropout(const Arguments& in) {
  const at::Tensor& x = in[0];
  const double ratio = in.has(1) ? in[1].item<double>() : 0.5;
  if (!in.has(2) || !in[2].item<bool>() || ratio == 0) {
    return AtenTensors{x, at::ones({}, at::kBool).expand_as(x)};
  }
  if (ratio < 0 || ratio >= 1) fail("the ratio must be in [0, 1)");
  const at::Tensor kept = at::empty(x.sizes(), x.options()).bernoulli_(1 - ratio, generator);
  return AtenTensors{x * (kept / (1 - ratio)), kept.to(at::kBool)};
}

}  // namespace

void add_creation(Kernels& kernels) {
  kernels["Constant"] = {constant};
  kernels["ConstantOfShape"] = {constant_of_shape};
  kernels["EyeLike"] = {eye_like};
  kernels["Range"] = {range, SameType::All};
  for (const auto& [op, coefficients] : std::initializer_list<std::pair<const char*, Reals>>{
           {"BlackmanWindow", {0.42, -0.5, 0.08}},
           {"HammingWindow", {25.0 / 46, -21.0 / 46}},
           {"HannWindow", {0.5, -0.5}}}) {
    kernels[op] = {
        [coefficients](const Arguments& in) -> Results { return cosine_window(in, coefficients); }};
  }

  kernels["Bernoulli"] = {
      +[](const Arguments& in) -> Results { return blank(in).bernoulli_(in[0], generator); }};
  kernels["Dropout"] = {dropout};
  kernels["Multinomial"] = {multinomial};
  kernels["RandomNormal"] = kernels["RandomNormalLike"] = {random_normal};
  kernels["RandomUniform"] = kernels["RandomUniformLike"] = {random_uniform};
}

}  // namespace symport::reference

symport::SeededDraws::SeededDraws(uint64_t seed) {
  reference::generator = at::detail::createCPUGenerator(seed);
}

symport::SeededDraws::~SeededDraws() { reference::generator.reset(); }
