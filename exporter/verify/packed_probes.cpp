#include "exporter/verify/packed_probes.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <map>
#include <span>

namespace symport {
namespace {

struct Growth {
  int64_t sequences;
  int64_t steps;
};

at::Tensor cycled(const at::Tensor& x, int64_t axis, int64_t size) {
  const at::Tensor places = at::arange(size, x.options().dtype(at::kLong));
  return x.index_select(axis, places.remainder(x.size(axis)));
}

// Whether data and batch_sizes are followed by sorted_indices and unsorted_indices.
bool has_order(std::span<const at::Tensor> parts) {
  if (parts.size() < 4 || parts[2].dim() != 1 || parts[2].scalar_type() != at::kLong) return false;
  return parts[3].scalar_type() == at::kLong && parts[2].argsort().equal(parts[3]) &&
         parts[2].size(0) == parts[1][0].item<int64_t>();
}

// Returns how many of the parts belong to the first sequence.
size_t grow(std::span<at::Tensor> parts, Growth growth) {
  const bool is_ordered = has_order(parts);
  at::Tensor& counts = parts[1];
  const int64_t half = (counts.size(0) + 1) / 2;
  counts = at::cat({counts, counts.new_ones({growth.steps})});
  counts.slice(0, 0, half).add_(growth.sequences);
  parts[0] = cycled(parts[0].detach().flip(0), 0, counts.sum().item<int64_t>());
  if (!is_ordered) return 2;
  const int64_t old = parts[2].size(0);
  parts[2] =
      at::cat({parts[2], at::arange(old, old + growth.sequences, parts[2].options())}).roll(1);
  parts[3] = parts[2].argsort();
  return 4;
}

// Nothing if an axis would have to change that is static, or that shares its name with another
// size.
std::optional<AtenTensors> repacked(const std::vector<InputSpec>& specs, const AtenTensors& example,
                                    Growth growth) {
  AtenTensors inputs = example;
  for (size_t first = 0; first < inputs.size();) {
    size_t end = first;
    while (end < inputs.size() && !specs[end].may_vary) ++end;
    first += end - first < 2 ? 1 : grow(std::span(inputs).subspan(first, end - first), growth);
  }
  std::map<std::string, int64_t> sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (specs[i].may_vary) continue;
    const int64_t size = inputs[i].size(0);
    const auto name = specs[i].dynamic_axes.find(0);
    const int64_t allowed = name == specs[i].dynamic_axes.end()
                                ? example[i].size(0)
                                : sizes.emplace(name->second, size).first->second;
    if (size != allowed) return std::nullopt;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& [axis, name] : specs[i].dynamic_axes) {
      if (sizes.contains(name)) inputs[i] = cycled(inputs[i].detach(), axis, sizes[name]);
    }
  }
  return inputs;
}

}  // namespace

std::vector<AtenTensors> other_packings(const std::vector<InputSpec>& specs,
                                        const AtenTensors& example) {
  std::vector<AtenTensors> found;
  if (std::ranges::all_of(specs, &InputSpec::may_vary)) return found;
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!specs[i].may_vary && example[i].numel() == 0) return found;
  }
  for (const Growth growth : {Growth{1, 2}, Growth{0, 3}, Growth{2, 0}, Growth{0, 0}}) {
    if (std::optional<AtenTensors> inputs = repacked(specs, example, growth))
      found.push_back(*std::move(inputs));
  }
  return found;
}

}  // namespace symport
