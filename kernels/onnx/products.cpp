// Matrix products and determinants.
#include <ATen/ATen.h>

#include "kernels/onnx/kernel.h"

namespace symport::reference {
namespace {

Results gemm(const Arguments& in) {
  const at::Tensor a = in.flag("transA") ? in[0].t() : in[0];
  const at::Tensor b = in.flag("transB") ? in[1].t() : in[1];
  const at::Tensor c = in.has(2) ? in[2] : at::zeros({}, a.options());
  return at::addmm(c, a, b, in.real("beta", 1), in.real("alpha", 1));
}

Results multiply_integers(const Arguments& in) {
  at::Tensor a = in[0].to(at::kDouble);
  at::Tensor b = in[1].to(at::kDouble);
  if (in.has(2)) a = a - (in[2].dim() == 1 && a.dim() > 1 ? in[2].unsqueeze(1) : in[2]);
  if (in.has(3)) b = b - in[3];
  // Sums of 8-bit products are exact in float64, whose product is much faster than that of int32.
  return at::matmul(a, b).to(at::kLong).to(at::kInt);
}

Results einsum(const Arguments& in) {
  return at::einsum(in.attributes.text("equation"), in.all()).to(in[0].scalar_type());
}

}  // namespace

void add_products(Kernels& kernels) {
  kernels["Det"] = {+[](const Arguments& in) -> Results {
    return at::linalg_det(at_least_float(in[0])).to(in[0].scalar_type());
  }};
  kernels["Einsum"] = {einsum, SameType::All};
  kernels["Gemm"] = {gemm, SameType::All};
  kernels["MatMul"] = {+[](const Arguments& in) -> Results { return at::matmul(in[0], in[1]); },
                       SameType::All};
  kernels["MatMulInteger"] = {multiply_integers};
}

}  // namespace symport::reference
