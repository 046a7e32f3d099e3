#include "exporter/verify/probes.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "exporter/verify/packed_probes.h"

namespace symport {
namespace {

// A probe may have this many times the example's elements, or this many in all.
constexpr double kLargestGrowth = 8;
constexpr double kAlwaysAffordable = 1024;

// Repeats or skips elements evenly, which keeps a sorted axis sorted and padding at its end.
at::Tensor stretched(const at::Tensor& tensor, int64_t axis, int64_t size) {
  const int64_t old = tensor.size(axis);
  if (old == 0) {
    Ints sizes = tensor.sizes().vec();
    sizes[axis] = size;
    return tensor.new_zeros(sizes);
  }
  const at::Tensor places = at::arange(size, tensor.options().dtype(at::kLong)) * old;
  // ATen can store the wider unsigned types, but hardly compute with them.
  const bool is_bare = c10::isBarebonesUnsignedType(tensor.scalar_type());
  return (is_bare ? tensor.to(at::kLong) : tensor)
      .index_select(axis, places.div(std::max<int64_t>(size, 1), "floor"))
      .to(tensor.scalar_type());
}

bool is_sorted(const at::Tensor& x) {
  return x.dim() > 0 && x.size(-1) > 2 && x.diff().ge(0).all().item<bool>();
}

bool is_symmetric(const at::Tensor& x) {
  return x.dim() >= 2 && x.size(-1) == x.size(-2) && x.size(-1) > 1 && x.equal(x.mT());
}

// Upright or rotated boxes after the number of their image, which kernels use without a check.
bool is_table_of_regions(const at::Tensor& x) {
  if (!x.is_floating_point() || x.dim() != 2 || x.size(1) < 5 || x.size(1) > 6) return false;
  const at::Tensor images = x.select(1, 0);
  return images.frac().eq(0).logical_and(images.ge(0)).all().item<bool>() &&
         x.gt(1).any().item<bool>();
}

at::Tensor vary_floats(const at::Tensor& example, at::Tensor x, const Probe& probe,
                       at::Generator& random) {
  if (x.numel() == 0) return x;
  const auto noise = [&] { return at::rand(x.sizes(), random).to(x.options()); };
  // All zeros or all ones is a placeholder, and would hide most faults.
  if (example.numel() == 0 ||
      (example.numel() > 1 && example.eq(example.flatten()[0]).all().item<bool>())) {
    return x.isfinite().all().item<bool>() ? noise() : x;
  }
  const bool is_perturbed = probe.values == Probe::Values::Perturbed;
  if (is_perturbed && x.dim() > 0) x = x.roll(probe.seed, 0);
  // Whole numbers are likely indices, counts or a mask.
  if (example.eq(example.round()).all().item<bool>()) return x;
  x = x * (is_perturbed ? 1.0 / (1 + probe.seed % 4) : 0.75);
  // Repeated elements would make ties, and singular matrices.
  if (!is_perturbed && x.numel() <= example.numel()) return x;
  x = x * (1 - noise() * 0.5);
  if (is_sorted(example)) x = std::get<0>(x.sort());
  if (is_symmetric(example) && x.size(-1) == x.size(-2)) x = (x + x.mT()) / 2;
  return x;
}

at::Tensor perturb_integers(const at::Tensor& tensor, int seed) {
  if (tensor.numel() == 0) return tensor;
  at::Tensor x = tensor.to(at::kLong);
  const at::Tensor least = x.min();
  if (seed % 2 == 1 && (x.max() - least).item<int64_t>() > 1)
    x = least + (x - least).div(2, "floor");
  if (x.dim() > 0 && !is_sorted(x) && !is_sorted(-x)) x = x.roll(seed, -1);
  return x.to(tensor.scalar_type());
}

at::Tensor with_planted(const at::Tensor& tensor, double value) {
  const bool is_whole = value == std::round(value) && std::abs(value) < 1e9;
  if (tensor.numel() == 0 || (!tensor.is_floating_point() && !is_whole)) return tensor;
  const at::Tensor x = tensor.clone(at::MemoryFormat::Contiguous);
  x.view(-1)[x.numel() / 2].copy_(at::scalar_tensor(value, at::kDouble));
  return x;
}

}  // namespace

ProbeMaker::ProbeMaker(std::vector<InputSpec> specs, AtenTensors example,
                       std::vector<AtenTensors> given, AxisRules rules)
    : specs_(std::move(specs)),
      example_(std::move(example)),
      given_(std::move(given)),
      users_count_(given_.size()),
      rules_(std::move(rules)),
      sizes_(sizes_of(example_)) {
  for (size_t i = 0; i < specs_.size(); ++i) {
    if (example_[i].layout() != at::kStrided && !example_[i].is_nested()) {
      fail(
          "the input '{}' is not a dense tensor. Pass its indices and values, and build it in "
          "forward.",
          specs_[i].name);
    }
  }
  std::set<std::string> tied;
  for (const InputSpec& spec : specs_) {
    for (const auto& [axis, own] : spec.dynamic_axes) {
      const bool is_derived = rules_.contains(own) && !rules_.at(own).root.empty();
      const std::string& name = is_derived ? rules_.at(own).root : own;
      if (!spec.may_vary) tied.insert(name);
      if (!std::ranges::count(free_, name)) free_.push_back(name);
    }
  }
  std::erase_if(free_, [&](const std::string& name) { return tied.contains(name); });
  for (const AtenTensors& inputs : given_) sizes_of(inputs);
  for (AtenTensors& inputs : other_packings(specs_, example_)) {
    try {
      sizes_of(inputs);
      given_.push_back(std::move(inputs));
    } catch (const ExportError&) {
      continue;  // outside the bounds of dynamic_shapes
    }
  }
}

AxisSizes ProbeMaker::sizes_of(const AtenTensors& inputs) const {
  if (inputs.size() != specs_.size()) {
    throw UnfitInputs("verify_inputs has {} tensors where the example has {}", inputs.size(),
                      specs_.size());
  }
  AxisSizes sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Ints expected = example_[i].sizes().vec();
    for (const auto& [axis, name] : specs_[i].dynamic_axes) {
      if (axis >= inputs[i].dim()) continue;
      const int64_t size = expected[axis] = inputs[i].size(axis);
      if (sizes.emplace(name, size).first->second == size) continue;
      throw UnfitInputs(
          "the axes named '{}' must have one size, but it is {} in the input '{}' and {} in an "
          "earlier one. Give axes that may differ different names.",
          name, size, specs_[i].name, sizes[name]);
    }
    if (inputs[i].sizes() != expected || inputs[i].scalar_type() != example_[i].scalar_type()) {
      throw UnfitInputs(
          "verify_inputs gives {} for the input '{}', whose example is {}. Only dynamic axes may "
          "differ.",
          to_string(type_of(inputs[i])), specs_[i].name, to_string(type_of(example_[i])));
    }
  }
  for (const auto& [name, rule] : rules_) {
    if (!rule.root.empty()) sizes.emplace(rule.root, (sizes.at(name) - rule.offset) / rule.scale);
  }
  if (derived(sizes) != sizes || !is_allowed(sizes)) {
    throw UnfitInputs("dynamic_shapes does not allow the sizes {}", sizes);
  }
  return sizes;
}

AxisSizes ProbeMaker::derived(AxisSizes sizes) const {
  for (const auto& [name, rule] : rules_) {
    if (!rule.root.empty()) sizes[name] = rule.scale * sizes.at(rule.root) + rule.offset;
  }
  return sizes;
}

bool ProbeMaker::is_allowed(const AxisSizes& sizes) const {
  return std::ranges::all_of(rules_, [&](const auto& entry) {
    const auto& [name, rule] = entry;
    return rule.least <= sizes.at(name) && sizes.at(name) <= rule.most;
  });
}

std::vector<Probe> ProbeMaker::given() const {
  std::vector<Probe> probes;
  for (size_t i = 0; i < given_.size(); ++i) {
    // The model must take what the user gave, and may reject the rest.
    const Probe::Values values = i < users_count_ ? Probe::Values::Same : Probe::Values::Scaled;
    probes.push_back({sizes_of(given_[i]), values, 0, i});
  }
  return probes;
}

// A size that is the sum of two others, as a mask's is of the cache's and the new tokens', stays
// so.
void ProbeMaker::keep_sums(const AxisSizes& from, AxisSizes& sizes,
                           const std::string& moved) const {
  constexpr size_t kMostAxes = 12;  // beyond them, such sums are chance
  if (free_.size() > kMostAxes) return;
  for (const std::string& total : free_) {
    for (const std::string& a : free_) {
      for (const std::string& b : free_) {
        if (a >= b || a == total || b == total || from.at(a) + from.at(b) != from.at(total))
          continue;
        if (total != moved) {
          sizes[total] = sizes[a] + sizes[b];
        } else if (sizes[total] >= sizes[a]) {
          sizes[b] = sizes[total] - sizes[a];
        }
        if (sizes[total] != from.at(total)) return;
      }
    }
  }
}

std::vector<AxisSizes> ProbeMaker::moving(const AxisSizes& from, const std::string& axis,
                                          int64_t size) const {
  AxisSizes alone = from;
  alone[axis] = size;
  AxisSizes with_equals = alone;
  for (const std::string& other : free_) {
    if (from.at(other) == from.at(axis)) with_equals[other] = size;
  }
  AxisSizes with_sums = alone;
  keep_sums(from, with_sums, axis);
  std::vector<AxisSizes> ways{derived(alone)};
  for (const AxisSizes& way : {derived(with_equals), derived(with_sums)}) {
    if (!std::ranges::count(ways, way)) ways.push_back(way);
  }
  return ways;
}

AxisSizes ProbeMaker::moving_all(const AxisSizes& from, int round) const {
  // Odd rounds keep equal sizes equal and sums whole, for axes that are tied without saying so.
  // Even ones part them, which tells one axis from another.
  const bool keeps_ties = round % 2 == 1;
  constexpr size_t kMostParted = 8;
  AxisSizes sizes = from;
  std::map<int64_t, int64_t> moved;
  std::set<int64_t> taken;
  for (const std::string& axis : free_) {
    const int64_t old = from.at(axis);
    int64_t size = old + 1 + round * (1 + old / 16);
    if (taken.size() == kMostParted) taken.clear();
    while (taken.contains(size)) ++size;
    sizes[axis] = keeps_ties ? moved.emplace(old, size).first->second : size;
    taken.insert(sizes[axis]);
  }
  if (keeps_ties) keep_sums(from, sizes, {});
  return derived(sizes);
}

double ProbeMaker::element_count(const AxisSizes& sizes) const {
  double total = 0;
  for (size_t i = 0; i < specs_.size(); ++i) {
    double count = 1;
    for (int64_t axis = 0; axis < example_[i].dim(); ++axis) {
      const auto name = specs_[i].dynamic_axes.find(axis);
      const bool is_dynamic = name != specs_[i].dynamic_axes.end();
      count *= std::max<double>(1, is_dynamic ? sizes.at(name->second) : example_[i].size(axis));
    }
    total += count;
  }
  return total;
}

bool ProbeMaker::is_affordable(const AxisSizes& sizes, const AxisSizes& near) const {
  return is_allowed(sizes) &&
         element_count(sizes) <=
             std::max({kAlwaysAffordable, kLargestGrowth * element_count(sizes_),
                       2 * element_count(near)});
}

at::Tensor ProbeMaker::resized(size_t index, const Probe& probe) const {
  const at::Tensor& example = example_[index];
  at::Tensor x = example.detach();
  for (const auto& [axis, name] : specs_[index].dynamic_axes) {
    if (probe.sizes.at(name) != x.size(axis)) x = stretched(x, axis, probe.sizes.at(name));
  }
  if (x.numel() == 0 || example.numel() == 0) return x;
  if (is_table_of_regions(example)) {
    const auto last_image = example.select(1, 0).max().item<double>();
    for (const auto& [name, old] : sizes_) {
      const int64_t size = probe.sizes.at(name);
      if (size >= old || last_image >= static_cast<double>(old)) continue;
      x = x.clone();
      x.select(1, 0).clamp_max_(std::max<int64_t>(size - 1, 0));
    }
  }
  if (!at::isIntegralType(x.scalar_type(), false)) return x;
  // Integers that fit an axis may be indices or lengths along it, and must go on fitting.
  const auto largest = example.to(at::kLong).max().item<int64_t>();
  for (const auto& [name, old] : sizes_) {
    const int64_t size = probe.sizes.at(name);
    if (size < old && largest > 1 && largest <= old) {
      const int64_t most = std::max<int64_t>(largest == old ? size : size - 1, 0);
      x = x.to(at::kLong).clamp_max(most).to(x.scalar_type());
    }
  }
  return x;
}

AtenTensors ProbeMaker::inputs(const Probe& probe) const {
  if (probe.given) return given_[*probe.given];
  at::Generator random = at::detail::createCPUGenerator(probe.seed);
  AtenTensors inputs;
  for (size_t i = 0; i < example_.size(); ++i) {
    at::Tensor x = resized(i, probe);
    if (probe.values != Probe::Values::Same && specs_[i].may_vary) {
      if (probe.values == Probe::Values::Sparsified) {
        const bool may_sparsify =
            x.is_floating_point() || x.eq(0).logical_or(x.eq(1)).all().item<bool>();
        if (may_sparsify) x = x.masked_fill(at::rand(x.sizes(), random).lt(0.5).to(x.device()), 0);
      } else if (x.is_floating_point()) {
        x = vary_floats(example_[i].detach(), x, probe, random);
      } else if (probe.values == Probe::Values::Perturbed && !x.is_complex()) {
        x = perturb_integers(x, probe.seed);
      }
    }
    inputs.push_back(probe.planted && specs_[i].may_vary ? with_planted(x, *probe.planted) : x);
  }
  return inputs;
}

std::string ProbeMaker::describe(const Probe& probe) const {
  Strings parts;
  for (const auto& [name, size] : probe.sizes) parts.push_back(fmt::format("{}={}", name, size));
  const std::string sizes = fmt::to_string(fmt::join(parts, ", "));
  const bool is_users = probe.given && *probe.given < users_count_;
  if (probe.sizes != sizes_ && !is_users) return sizes;
  const bool is_same = probe.values == Probe::Values::Same && !probe.planted;
  const std::string kind = is_users  ? fmt::format("verify_inputs[{}]", *probe.given)
                           : is_same ? "the example"
                                     : "other values";
  return sizes.empty() ? kind : fmt::format("{} ({})", kind, sizes);
}

}  // namespace symport
