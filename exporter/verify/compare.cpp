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

// What the absolute tolerance of each element is a part of: the largest magnitude. Huge values that
// stand far from all others, as masked logits do, count only for themselves.
at::Tensor scale_of(const at::Tensor& wanted, double floor) {
  constexpr double kHuge = 1e3;
  constexpr double kGap = 16;
  const at::Tensor sizes = wanted.abs().nan_to_num_(0, 0, 0);
  auto largest = sizes.max().item<double>();
  const auto scale_for = [&](double size) {
    return std::max(size, floor) > 0 ? std::max(size, floor) : 1;
  };
  at::Tensor scale = at::scalar_tensor(scale_for(largest), wanted.scalar_type());
  for (double least = largest; least >= kHuge;) {
    const auto next = sizes.masked_fill(sizes < least / kGap, least).min().item<double>();
    if (next < least) {
      least = next;
      continue;
    }
    const at::Tensor is_below = sizes < least;
    least = (sizes * is_below).max().item<double>();
    if (least > 0) scale = at::where(is_below, scale_for(least), scale);
  }
  return scale;
}

}  // namespace

void Comparison::add(size_t output, const Comparison& one) {
  if (agrees && !one.agrees) detail = fmt::format("output {} {}", output, one.detail);
  agrees = agrees && one.agrees;
  error = std::max(error, one.error);
  is_telling = is_telling || one.is_telling;
}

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
  const double factor = strictness == Strictness::Gross  ? (is_half ? 10 : 200)
                        : is_half                        ? 2
                        : strictness == Strictness::File ? 5
                                                         : 10;
  return {base.relative * factor, base.absolute * factor};
}

Comparison Comparer::compare(const at::Tensor& got, const at::Tensor& eager, Strictness strictness,
                             double floor, const at::Tensor& slack) const {
  const at::Tensor wanted = as_stored(eager);
  if (got.sizes() != wanted.sizes() || got.scalar_type() != wanted.scalar_type()) {
    return {false, kInfinity,
            fmt::format("is {} where PyTorch gives {}", to_string(type_of(got)),
                        to_string(type_of(wanted)))};
  }
  if (got.numel() == 0) return {};
  if (got.equal(wanted)) return {.is_telling = true};
  if (!wanted.is_floating_point()) {
    const auto count = got.ne(wanted).sum().item<int64_t>();
    return {false, kInfinity, fmt::format("differs in {} of {} elements", count, got.numel())};
  }
  const at::ScalarType wide = at::promote_types(wanted.scalar_type(), at::kFloat);
  const at::Tensor a = got.to(wide);
  const at::Tensor b = wanted.to(wide);
  const at::Tensor scale = scale_of(b, floor);
  const Tolerance within = tolerance(to_dtype(wanted.scalar_type()), strictness);
  const at::Tensor gap = (a - b).abs_().nan_to_num_(0, 0, 0);
  at::Tensor allowed =
      b.abs().nan_to_num_(0, 0, 0).mul_(within.relative).add_(scale, within.absolute);
  if (slack.defined()) allowed = allowed + slack;
  const at::Tensor is_same = a.eq(b).logical_or_(a.isnan().logical_and_(b.isnan()));
  at::Tensor is_near = gap.le(allowed).logical_and_(a.isfinite()).logical_and_(b.isfinite());
  if (slack.defined()) is_near.logical_or_(slack.isinf());
  const auto error = (gap / scale).max().item<double>();
  const at::Tensor is_off = is_near.logical_or_(is_same).logical_not_();
  if (!is_off.any().item<bool>()) {
    const at::Tensor is_number = b.isnan().logical_not_();
    const at::Tensor tells = slack.defined() ? is_number.logical_and(slack < scale) : is_number;
    return {.error = error, .is_telling = tells.any().item<bool>()};
  }
  if (is_off.logical_and(a.isfinite().logical_and_(b.isfinite()).logical_not_()).any().item<bool>())
    return {false, kInfinity, "has NaN or infinity in other places than PyTorch"};
  const auto worst = (gap / scale * is_off).argmax().item<int64_t>();
  return {
      false, error,
      fmt::format("is off by {:.3g} where values reach {:.3g}", gap.flatten()[worst].item<double>(),
                  scale.expand_as(gap).flatten()[worst].item<double>())};
}

Comparison Comparer::compare(const AtenTensors& got, const AtenTensors& wanted,
                             Strictness strictness) const {
  if (got.size() != wanted.size()) {
    return {false, kInfinity,
            fmt::format("there are {} outputs where PyTorch gives {}", got.size(), wanted.size())};
  }
  Comparison all;
  for (size_t i = 0; i < got.size(); ++i) all.add(i, compare(got[i], wanted[i], strictness));
  return all;
}

}  // namespace symport
