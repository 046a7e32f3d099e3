#include "exporter/verify/rounding.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <array>
#include <cfloat>

#include "kernels/interpreter.h"

namespace symport {
namespace {

// The error of each round, in float32's last place. A round is two runs with opposite errors, so
// that one of them crosses any threshold that is near.
constexpr std::array kUnits{2, 4, 8, 8, 16, 32, 64};
// A few runs do not find the farthest that each element can go.
constexpr double kMargin = 3;
constexpr int64_t kMovedForEachStray = 8;

bool is_narrow(const at::Tensor& x) {
  return x.defined() && x.is_floating_point() && x.scalar_type() != at::kDouble;
}

double root_mean_square(const at::Tensor& x) {
  if (!x.defined() || !x.is_floating_point() || x.numel() == 0) return 0;
  return x.to(at::kDouble).nan_to_num(0, 0, 0).square().mean().sqrt().item<double>();
}

// The size of the terms that an operator adds up, whose rounding stays in a result that is small.
double size_of_terms(const Node& node, const AtenTensors& inputs) {
  const std::string& op = node.op();
  if (op.ends_with("Normalization") || op == "LSTM" || op == "GRU" || op == "RNN") return 1;
  if (op == "MatMul" || op == "Gemm" || op.starts_with("Conv") || op == "Einsum")
    return root_mean_square(inputs[0]) * (inputs.size() > 1 ? root_mean_square(inputs[1]) : 1);
  const bool sums =
      op == "ReduceSum" || op == "ReduceMean" || op.ends_with("AveragePool") || op == "DFT";
  return sums ? root_mean_square(inputs[0]) : 0;
}

at::Tensor rounded(const at::Tensor& exact, at::ScalarType type, double terms, double units,
                   at::Generator& random) {
  const at::Tensor nearest = exact.to(type);
  if (units == 0) return nearest;
  // Narrower types are summed in float32, and differ by whether a step is rounded at all.
  const double narrow = type == at::kHalf ? 0x1p-11 : type == at::kBFloat16 ? 0x1p-8 : 0;
  const at::Tensor size = exact.abs()
                              .mul_(std::abs(units) * FLT_EPSILON + narrow)
                              .add_(terms * std::abs(units) * FLT_EPSILON);
  const at::Tensor noise = at::rand(exact.sizes(), random, at::kDouble).mul_(2).sub_(1);
  const at::Tensor is_exact = nearest.eq(exact).logical_or_(exact.isfinite().logical_not_());
  // A result that needs no rounding gets none, unless its terms cancelled.
  const at::Tensor stays = terms == 0 ? is_exact : is_exact.logical_and(exact.ne(0));
  return at::where(stays, nearest, exact.addcmul(size, noise, units > 0 ? 1 : -1).to(type));
}

// For the others, the types are what they are about, or decide the result's size.
bool may_widen(const Node& node) {
  const auto is_float = [](Value output) { return is_floating(output.dtype()); };
  return std::ranges::any_of(node.outputs(), is_float) && !node.op().starts_with("Cast") &&
         !node.op().ends_with("uantizeLinear") && !node.is("Range") && !node.is("Resize");
}

}  // namespace

RoundingBound::RoundingBound(const Model& model, AtenTensors inputs, Comparer comparer,
                             int most_units, std::function<void()> checkpoint)
    : model_(model),
      inputs_(as_stored(std::move(inputs))),
      comparer_(comparer),
      most_units_(most_units),
      checkpoint_(std::move(checkpoint)),
      exact_(run(0, 0)) {
  for (const at::Tensor& output : exact_) spread_.push_back(at::zeros(output.sizes(), at::kDouble));
}

AtenTensors RoundingBound::run(double units, int seed) const {
  at::Generator random = at::detail::createCPUGenerator(seed);
  const KernelWrapper in_float64 = [&](const Node& node, const AtenTensors& inputs,
                                       const RunKernel& kernel) {
    checkpoint_();
    if (!may_widen(node) || std::ranges::none_of(inputs, is_narrow)) return kernel(inputs);
    AtenTensors wide = inputs;
    for (at::Tensor& input : wide) {
      if (is_narrow(input)) input = input.to(at::kDouble);
    }
    AtenTensors results = kernel(wide);
    const double terms = units == 0 ? 0 : size_of_terms(node, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const DType type = node.output(i).dtype();
      if (results[i].defined() && results[i].scalar_type() == at::kDouble && is_floating(type))
        results[i] = rounded(results[i], to_scalar_type(type), terms, units, random);
    }
    return results;
  };
  return interpret(model_.graph(), inputs_, {}, in_float64);
}

bool RoundingBound::widen() {
  if (rounds_ == kUnits.size()) return false;
  const int units = kUnits.at(rounds_++);
  // An integer is moved by a whole step or not at all, so a larger error only finds more of them.
  const auto counts = [&](const at::Tensor& x) {
    return units <= most_units_ || !x.is_floating_point();
  };
  if (std::ranges::none_of(exact_, counts)) return false;
  for (const int sign : {1, -1}) {
    AtenTensors moved;
    try {
      moved = run(sign * units, static_cast<int>(rounds_));
    } catch (const KernelError&) {
      // The error has taken it outside a check.
    }
    for (size_t i = 0; i < moved.size(); ++i) {
      if (!spread_[i].defined() || !counts(exact_[i])) continue;
      if (moved[i].sizes() != exact_[i].sizes()) {
        spread_[i].reset();
        continue;
      }
      const at::Tensor a = moved[i].to(at::kDouble);
      const at::Tensor b = exact_[i].to(at::kDouble);
      const at::Tensor is_same = a.eq(b).logical_or_(a.isnan().logical_and_(b.isnan()));
      spread_[i] = spread_[i].maximum(
          (a - b).abs_().nan_to_num_(INFINITY, INFINITY).masked_fill_(is_same, 0));
    }
  }
  return true;
}

Comparison RoundingBound::compare(size_t output, const at::Tensor& got) const {
  const at::Tensor& exact = exact_[output];
  const at::Tensor& spread = spread_[output];
  if (!spread.defined()) return {};
  if (exact.is_floating_point()) {
    const at::Tensor slack = (spread + root_mean_square(spread)) * kMargin;
    return comparer_.compare(got, exact, Strictness::File, 0, slack);
  }
  const Comparison plain = comparer_.compare(got, exact, Strictness::File);
  if (plain.agrees || got.sizes() != exact.sizes() || got.dtype() != exact.dtype()) return plain;
  const auto moved = spread.gt(0).sum().item<int64_t>();
  const auto strays = got.ne(exact).logical_and_(spread.eq(0)).sum().item<int64_t>();
  return strays * kMovedForEachStray > moved ? plain
                                             : Comparison{.is_telling = moved < got.numel()};
}

Comparison RoundingBound::compare(const AtenTensors& got) {
  Comparison all;
  do {
    all = {};
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i].defined()) all.add(i, compare(i, as_stored(got[i])));
    }
  } while (!all.agrees && widen());
  return all;
}

}  // namespace symport
