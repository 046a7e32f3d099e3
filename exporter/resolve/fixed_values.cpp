#include "exporter/resolve/fixed_values.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "exporter/resolve/witness.h"

namespace symport {
namespace {

using Kind = Escape::Kind;

// This only words the verdict: the file checks the guard whatever PyTorch does at other sizes.
bool raises_wherever_it_flips(Workbench& bench, GuardedPath& path,
                              const std::vector<Standing>& standings, size_t index) {
  constexpr int kMostRuns = 6;
  int runs = 0;
  for (const AxisSizes& sizes : find_witnesses(bench, path, standings, index)) {
    if (runs == kMostRuns) break;
    if (std::ranges::count(sizes | std::views::values, 0) || !is_affordable(bench, path, sizes))
      continue;
    ++runs;
    if (!bench.eager_raises({sizes})) return false;
  }
  return runs > 0;
}

// For a condition on floats, which the algebra of sizes does not know.
bool flips_at_each_neighbour(const Workbench& bench, GuardedPath& path, const Guard& guard) {
  return std::ranges::any_of(Ingredients(guard).axes, [&](const std::string& axis) {
    const AxisSizes& base = path.path.probe.sizes;
    return std::ranges::count(bench.probes.free_axes(), axis) &&
           std::ranges::all_of(std::array{-1, 1}, [&](int step) {
             return path.flips(guard,
                               bench.probes.moving(base, axis, base.at(axis) + step).front());
           });
  });
}

bool follows_optional_axes(const Workbench& bench, const Guard& guard) {
  const auto is_optional = [&](const std::string& axis) {
    return std::ranges::count(bench.options.optional_axes, axis) > 0;
  };
  const std::set<std::string> axes = Ingredients(guard).axes;
  return guard.follows == Follows::Sizes && !axes.empty() && std::ranges::all_of(axes, is_optional);
}

}  // namespace

bool counts_steps(const Guard& guard) {
  if (guard.escape) return guard.is(Kind::Count);
  return guard.node->is("aten::unbind") || guard.node->is("aten::split") ||
         guard.node->is("aten::tensor_split");
}

bool may_be_followed(const Guard& guard, Program& program) {
  if (!guard.escape) return false;
  const Kind kind = guard.escape->kind;
  if (kind == Kind::Branch) return program.hides_arithmetic(*guard.escape->site.function);
  return kind == Kind::Number || kind == Kind::Count || kind == Kind::Key || kind == Kind::Array;
}

bool may_be_fitted(const Guard& guard) {
  if (guard.is(Kind::Autograd)) return true;
  return guard.follows == Follows::Sizes &&
         (guard.is(Kind::Number) || guard.is(Kind::NativeSize) || guard.is(Kind::Array) ||
          guard.is(Kind::Key) || guard.is(Kind::Text));
}

bool pins_axis(const Workbench& bench, const GuardedPath& path,
               const std::vector<Standing>& standings, size_t index) {
  const Guard& guard = path.guards[index];
  if (guard.follows != Follows::Sizes || !guard.condition || follows_optional_axes(bench, guard))
    return false;
  const auto sizes = facts_before(path, standings, index).sizes_where(*guard.condition);
  const auto members =
      sizes && guard.condition->only_size()->from_input ? sizes->members(2) : std::nullopt;
  return members && members->size() - std::ranges::count(*members, 0) <= 1;
}

Evidence examine_fixed_value(Workbench& bench, GuardedPath& path,
                             const std::vector<Standing>& standings, size_t index) {
  const Guard& guard = path.guards[index];
  Evidence evidence;
  evidence.follows_from_declared_ranges =
      standings[index].kind == Standing::Kind::Declared || guard.text == kFitsInt64;
  if (evidence.follows_from_declared_ranges) return evidence;
  const bool is_checkable = guard.is_scalar() && guard.follows == Follows::Sizes &&
                            !guard.is(Kind::Handler) && !guard.is(Kind::Captured);
  if (is_checkable && raises_wherever_it_flips(bench, path, standings, index)) {
    evidence.other_side = OtherSide::Raises;
  } else if (counts_steps(guard) && (guard.escape || guard.follows == Follows::Sizes) &&
             !follows_optional_axes(bench, guard)) {
    evidence.other_side = OtherSide::Loop;
  }
  if (guard.escape) {
    evidence.pins_inputs = !(is_checkable && follows_optional_axes(bench, guard));
  } else if (guard.value.producer("Equal") &&
             is_floating(guard.value.producer()->input(0).dtype())) {
    // A float that a symbolic needs as a constant. Data never gives it twice.
    evidence.pins_inputs =
        guard.follows == Follows::Data ||
        (!follows_optional_axes(bench, guard) && flips_at_each_neighbour(bench, path, guard));
  } else {
    evidence.pins_inputs = pins_axis(bench, path, standings, index);
  }
  return evidence;
}

}  // namespace symport
