#include "exporter/precision/loss.h"

#include <ATen/ATen.h>

#include <limits>

namespace symport::precision {
namespace {

// A shorter last axis is no vector of features, and the whole output is taken as one.
constexpr int64_t kShortestRow = 16;
constexpr int64_t kElementsAtOnce = 1 << 22;

struct Mean {
  double sum = 0;
  int64_t count = 0;

  void add(const at::Tensor& each, double for_nan) {
    sum += each.to(at::kDouble)
               .nan_to_num(for_nan, std::numeric_limits<double>::infinity())
               .sum()
               .item<double>();
    count += each.numel();
  }
  std::optional<double> value() const {
    return count ? std::optional(sum / static_cast<double>(count)) : std::nullopt;
  }
};

struct Tally {
  Mean kl, agreement, cosine;

  void add_logits(const at::Tensor& got, const at::Tensor& wanted) {
    const at::Tensor ours = got.log_softmax(1);
    const at::Tensor theirs = wanted.log_softmax(1);
    // Equal infinities, and a NaN that float32 has too, lose nothing.
    const at::Tensor is_idle = theirs.isfinite().logical_not();
    kl.add((theirs.exp() * (theirs - ours)).masked_fill_(is_idle, 0).sum(1).clamp_min(0),
           std::numeric_limits<double>::infinity());
    agreement.add(got.argmax(1).eq(wanted.argmax(1)), 0);
  }

  // It is the cosine where the two lengths are equal, and less where they are not.
  void add_vectors(const at::Tensor& got, const at::Tensor& wanted) {
    const at::Tensor is_idle =
        wanted.isnan().logical_or(wanted.isinf().logical_and(got.eq(wanted)));
    const at::Tensor a = got.masked_fill(is_idle, 0);
    const at::Tensor b = wanted.masked_fill(is_idle, 0);
    const at::Tensor squares = a.square().sum(1) + b.square().sum(1);
    cosine.add(at::where(squares == 0, 1, 2 * (a * b).sum(1) / squares), -1);
  }

  void add(const at::Tensor& got, const at::Tensor& wanted, bool is_named_logits) {
    if (!got.defined() || got.sizes() != wanted.sizes())
      return cosine.add(at::full({1}, -1, at::Device(at::kCPU)), -1);
    if (wanted.numel() == 0) return;
    if (!wanted.is_floating_point()) return agreement.add(got.eq(wanted), 0);
    const int64_t last = wanted.dim() > 0 ? wanted.size(-1) : 1;
    const bool are_logits = is_named_logits && last > 1 && wanted.dim() <= 3;
    const int64_t width = are_logits || last >= kShortestRow ? last : wanted.numel();
    const int64_t rows = std::max<int64_t>(1, kElementsAtOnce / width);
    const AtenTensors ours = got.reshape({-1, width}).split(rows);
    const AtenTensors theirs = wanted.reshape({-1, width}).split(rows);
    for (size_t i = 0; i < ours.size(); ++i) {
      (this->*(are_logits ? &Tally::add_logits : &Tally::add_vectors))(ours[i].to(at::kDouble),
                                                                       theirs[i].to(at::kDouble));
    }
  }
};

}  // namespace

std::vector<Report::Loss> losses(const Strings& names, const std::vector<AtenTensors>& got,
                                 const std::vector<AtenTensors>& wanted) {
  std::vector<Report::Loss> found;
  for (size_t output = 0; output < names.size(); ++output) {
    Tally tally;
    for (size_t sample = 0; sample < wanted.size(); ++sample) {
      tally.add(output < got[sample].size() ? got[sample][output] : at::Tensor(),
                wanted[sample][output], names[output].find("logits") != std::string::npos);
    }
    found.push_back(
        {names[output], tally.kl.value(), tally.agreement.value(), tally.cosine.value()});
  }
  return found;
}

double share_of_budget(const std::vector<Report::Loss>& losses, double max_kl, double min_cosine) {
  double worst = 0;
  const auto add = [&](double lost, double allowed) {
    if (lost > 0) worst = std::max(worst, lost / std::max(allowed, 1e-300));
  };
  for (const auto& [output, kl, agreement, cosine] : losses) {
    if (kl) add(*kl, max_kl);
    if (cosine) add(1 - *cosine, 1 - min_cosine);
    if (agreement && !kl) add(1 - *agreement, 1 - min_cosine);
  }
  return worst;
}

std::string in_words(const Report::Loss& loss) {
  const auto& [output, kl, agreement, cosine] = loss;
  if (cosine) return fmt::format("{} has a cosine of {:.6f}", output, *cosine);
  if (kl) {
    return fmt::format("{} has a KL divergence of {:.2g} and a top-1 agreement of {:.1f}%", output,
                       *kl, 100 * *agreement);
  }
  return agreement ? fmt::format("{} agrees in {:.2f}% of its elements", output, 100 * *agreement)
                   : fmt::format("{} is empty", output);
}

}  // namespace symport::precision
