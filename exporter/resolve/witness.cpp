#include "exporter/resolve/witness.h"

#include <algorithm>
#include <cmath>
#include "exporter/trace/ancestors.h"
#include "passes/aten/rolled_loops.h"

namespace symport {
namespace {

constexpr int64_t kLargestCandidate = 1 << 24;
constexpr size_t kMostPerAxis = 6;
constexpr size_t kMostNumbersMultiplied = 8;

// For a condition that cannot be solved. `n // 16 == 14` holds at a product of its own numbers.
Ints guessed_sizes(int64_t size, const std::set<double>& ingredients) {
  std::set<int64_t> numbers;
  for (const double x : ingredients) {
    if (std::abs(x) < kLargestCandidate) numbers.insert(std::llround(std::abs(x)));
  }
  std::set<int64_t> sizes{size * 2, size / 2, size * 3};
  for (int64_t step = 1; step <= 16; ++step) sizes.insert({size + step, size - step, step});
  for (int64_t power = 32; power <= kLargestCandidate; power *= 2)
    sizes.insert({power, power + 1, power * 3 / 2});
  for (const int64_t number : numbers) {
    sizes.insert({number - 1, number, number + 1, std::llround(std::sqrt(number))});
    if (numbers.size() > kMostNumbersMultiplied) continue;
    for (const int64_t other : numbers) sizes.insert(std::min(number * other, kLargestCandidate));
  }
  Ints sorted(sizes.upper_bound(0), sizes.end());
  std::ranges::stable_sort(sorted, {}, [&](int64_t other) { return std::abs(other - size); });
  sorted.push_back(0);
  return sorted;
}

// Many models take only multiples of some power of two, and do not say so.
Ints chosen_sizes(const SizeSet& sizes, int64_t size) {
  Ints chosen;
  const auto add = [&](std::optional<int64_t> member) {
    if (member && *member > 0) add_line(chosen, *member);
  };
  for (const int64_t multiple : {1, 32, 4}) {
    const Dim any(Atom{Atom::Kind::Symbol, std::make_shared<const Symbol>(), {}});
    const auto part = sizes.intersection(*SizeSet::where(
        {multiple == 1 ? any : mod(any, multiple),
         multiple == 1 ? Condition::Relation::NonNegative : Condition::Relation::Zero}));
    if (!part) continue;
    add(part->at_least(size + 1));
    add(part->at_most(size - 1));
  }
  add(sizes.at_least(2 * size));
  if (sizes.at_least(0) == 0) chosen.push_back(0);
  return chosen;
}

// As few as can be of the later guards flip along with it.
SizeSet sparing_later_guards(SizeSet sizes, const GuardedPath& path,
                             const std::vector<Standing>& standings, size_t index, int64_t most) {
  const int symbol = path.guards[index].condition->only_size()->id;
  for (size_t i = index + 1; i < standings.size(); ++i) {
    const std::optional<Condition>& later = path.guards[i].condition;
    if (standings[i].kind != Standing::Kind::Open || !later || !later->only_size() ||
        later->only_size()->id != symbol)
      continue;
    const std::optional<SizeSet> own = Facts().sizes_where(*later);
    const std::optional<SizeSet> both = own ? sizes.intersection(*own) : std::nullopt;
    if (both && both->at_least(1).value_or(INT64_MAX) <= most) sizes = *both;
  }
  return sizes;
}

}  // namespace

bool is_affordable(const Workbench& bench, const GuardedPath& path, const AxisSizes& sizes,
                   bool at_need) {
  constexpr double kElements = 1 << 22;
  constexpr double kElementsAtNeed = 1 << 27;
  return bench.probes.is_allowed(sizes) &&
         path.cost_at(sizes) <=
             std::max(at_need ? kElementsAtNeed : kElements,
                      (at_need ? 16 : 8) * path.cost_at(bench.probes.example_sizes()));
}

Facts facts_before(const GuardedPath& path, const std::vector<Standing>& standings, size_t index) {
  Facts facts;
  for (size_t i = 0; i < index; ++i) {
    const Guard& guard = path.guards[i];
    if (standings[i].kind != Standing::Kind::Proved && guard.condition &&
        (guard.is_branch() || !guard.escape))
      facts.add(*guard.condition);
  }
  return facts;
}

std::vector<AxisSizes> find_witnesses(const Workbench& bench, GuardedPath& path,
                                      const std::vector<Standing>& standings, size_t index) {
  const Guard& guard = path.guards[index];
  const AxisSizes& base = path.path.probe.sizes;
  const auto flips_branch = [&](size_t i, const AxisSizes& sizes) {
    return standings[i].kind != Standing::Kind::Proved && path.guards[i].is_branch() &&
           path.flips(path.guards[i], sizes);
  };
  const auto is_witness = [&](const AxisSizes& sizes) {
    if (!bench.probes.is_allowed(sizes) || !path.flips(guard, sizes)) return false;
    for (size_t i = 0; i < index; ++i) {
      if (flips_branch(i, sizes)) return false;
    }
    return true;
  };
  const Ingredients ingredients(guard);
  const std::optional<SizeSet> solved =
      guard.condition ? facts_before(path, standings, index).sizes_where(!*guard.condition)
                      : std::nullopt;
  std::vector<std::pair<std::pair<int, size_t>, AxisSizes>> found;
  for (const std::string& own : ingredients.axes) {
    const auto rule = bench.options.axis_rules.find(own);
    const bool is_derived = rule != bench.options.axis_rules.end() && !rule->second.root.empty();
    const std::string& axis = is_derived ? rule->second.root : own;
    if (!std::ranges::count(bench.probes.free_axes(), axis)) continue;
    const int64_t size = base.at(axis);
    Ints candidates;
    if (solved && guard.condition->only_size()->from_input && !is_derived) {
      candidates =
          chosen_sizes(sparing_later_guards(*solved, path, standings, index, 2 * size + 16), size);
      for (const int64_t each : chosen_sizes(*solved, size)) add_line(candidates, each);
    } else {
      candidates = guessed_sizes(size, ingredients.numbers);
    }
    size_t rank = 0;
    for (const int64_t candidate : candidates) {
      for (const AxisSizes& sizes : bench.probes.moving(base, axis, candidate)) {
        if (rank >= kMostPerAxis || !is_witness(sizes)) continue;
        // An empty batch is the last resort, as it hides the most.
        int others = candidate != 0                             ? 0
                     : axis == bench.probes.free_axes().front() ? 1 << 21
                                                                : 1 << 20;
        for (size_t i = index + 1; i < standings.size(); ++i) others += flips_branch(i, sizes);
        found.push_back({{others, rank++}, sizes});
      }
    }
  }
  std::ranges::stable_sort(found, {}, [](const auto& each) { return each.first; });
  std::vector<AxisSizes> witnesses;
  for (const auto& each : found) add_line(witnesses, each.second);
  return witnesses;
}

std::vector<Probe> guess_witnesses(const Workbench& bench, const GuardedPath& path,
                                   const Guard& guard) {
  constexpr size_t kMostPlanted = 6;
  const AxisSizes& base = path.path.probe.sizes;
  std::vector<Probe> probes;
  // A kernel of the user's may trust its indices.
  for (const double x :
       path.path.trace.has_functions ? std::set<double>() : Ingredients(guard).numbers) {
    if (probes.size() < kMostPlanted) probes.push_back({base, Probe::Values::Same, 0, {}, x});
  }
  probes.push_back({base, Probe::Values::Sparsified, 1});
  // Python would take the square of such a size in steps.
  const auto is_inner_loop = [](const Node& node) {
    const Node* owner = owner_of(node.graph());
    return aten::is_rolled(node) && owner && aten::is_rolled(*owner);
  };
  if (find_node(path.path.trace.model->graph(), is_inner_loop)) return probes;
  for (const int64_t more : {1024, 8192}) {
    for (const std::string& axis : bench.probes.free_axes()) {
      const AxisSizes sizes = bench.probes.moving(base, axis, base.at(axis) * 8 + more).front();
      if (probes.size() < 2 * kMostPlanted && is_affordable(bench, path, sizes, true))
        probes.push_back({sizes});
    }
  }
  return probes;
}

}  // namespace symport
