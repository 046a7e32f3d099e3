#include "exporter/verify/compare.h"

#include <ATen/ATen.h>

#include <limits>

#include "ir/error.h"

namespace symport {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tolerance tightest(DType dtype) {
  if (dtype == DType::BFloat16) return {2e-2, 2e-2};
  if (dtype == DType::Float16) return {4e-3, 2e-3};
  return dtype == DType::Float64 ? Tolerance{1e-6, 1e-7} : Tolerance{1e-4, 2e-5};
}

}  // namespace

double magnitude(const at::Tensor& tensor) {
  if (!tensor.is_floating_point() || tensor.numel() == 0) return 0;
  return tensor.abs().nan_to_num_(0, 0, 0).max().item<double>();
}

at::Tensor as_stored(const at::Tensor& tensor) {
  if (tensor.is_quantized()) return tensor.dequantize().cpu();
  const at::Tensor plain = tensor.detach().cpu().resolve_conj().resolve_neg();
  return plain.is_complex() ? at::view_as_real(plain) : plain;
}

AtenTensors as_stored(AtenTensors tensors) {
  for (at::Tensor& tensor : tensors) tensor = as_stored(tensor);
  return tensors;
}

Tolerance Comparer::tolerance(DType dtype, Strictness strictness) const {
  if (users_) return *users_;
  const Tolerance own = tightest(dtype);
  const Tolerance base = tightest(coarsest_).relative > own.relative ? tightest(coarsest_) : own;
  if (strictness == Strictness::Outputs) return base;
  const bool is_half = base.relative > 1e-3;
  const double factor = strictness == Strictness::Gross ? (is_half ? 10 : 200) : (is_half ? 2 : 10);
  return {base.relative * factor, base.absolute * factor};
}

Comparison Comparer::compare(const at::Tensor& got, const at::Tensor& eager, Strictness strictness,
                             double floor) const {
  const at::Tensor wanted = as_stored(eager);
  if (got.sizes() != wanted.sizes() || got.scalar_type() != wanted.scalar_type()) {
    return {false, kInfinity,
            fmt::format("is {} where PyTorch gives {}", to_string(type_of(got)),
                        to_string(type_of(wanted)))};
  }
  if (got.numel() == 0 || got.equal(wanted)) return {};
  if (!wanted.is_floating_point()) {
    const auto count = got.ne(wanted).sum().item<int64_t>();
    return {false, kInfinity, fmt::format("differs in {} of {} elements", count, got.numel())};
  }
  const at::ScalarType wide = at::promote_types(wanted.scalar_type(), at::kFloat);
  const at::Tensor a = got.to(wide);
  const at::Tensor b = wanted.to(wide);
  const double largest = std::max(magnitude(b), floor);
  const double scale = largest > 0 ? largest : 1;
  const Tolerance allowed = tolerance(to_dtype(wanted.scalar_type()), strictness);
  const double error = magnitude(a - b);
  if (a.allclose(b, allowed.relative, allowed.absolute * scale, true))
    return {true, error / scale, {}};
  if (!a.isfinite().equal(b.isfinite())) {
    return {false, kInfinity, "has NaN or infinity in other places than PyTorch"};
  }
  return {false, error / scale,
          fmt::format("is off by {:.3g} where values reach {:.3g}", error, scale)};
}

Comparison Comparer::compare(const AtenTensors& got, const AtenTensors& wanted,
                             Strictness strictness) const {
  if (got.size() != wanted.size()) {
    return {false, kInfinity,
            fmt::format("there are {} outputs where PyTorch gives {}", got.size(), wanted.size())};
  }
  Comparison all;
  for (size_t i = 0; i < got.size(); ++i) {
    const Comparison one = compare(got[i], wanted[i], strictness);
    if (all.agrees && !one.agrees) all.detail = fmt::format("output {} {}", i, one.detail);
    all.agrees = all.agrees && one.agrees;
    all.error = std::max(all.error, one.error);
  }
  return all;
}

}  // namespace symport
