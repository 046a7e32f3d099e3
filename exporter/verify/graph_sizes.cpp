#include "exporter/verify/graph_sizes.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>
#include <unordered_set>

namespace symport {
namespace {

constexpr size_t kMostBreakpoints = 8;
constexpr int64_t kLargestBreakpoint = 1 << 20;

// A size, and the index of its free axis.
using Breakpoints = std::set<std::pair<int64_t, size_t>>;

// `min(a, b)` changes where `a - b` changes its sign, which doubling one axis finds.
void add_breakpoints(const Dim& dim, const std::vector<int>& axes, const Sizes& base,
                     Breakpoints& found) {
  for (const Term& term : dim.terms()) {
    for (const Atom& atom : term.factors) {
      for (const Dim& operand : atom.operands) add_breakpoints(operand, axes, base, found);
      if (atom.kind != Atom::Kind::Min && atom.kind != Atom::Kind::Max) continue;
      const Dim gap = atom.operands.front() - atom.operands.back();
      for (size_t axis = 0; axis < axes.size(); ++axis) {
        if (!gap.any_symbol([&](const Symbol& x) { return x.id == axes[axis]; })) continue;
        Sizes sizes = base;
        const bool was_positive = gap.evaluate(base) > 0;
        for (int64_t& size = sizes[axes[axis]]; size < kLargestBreakpoint;) {
          size = 2 * size + 1;
          if ((gap.evaluate(sizes) > 0) == was_positive) continue;
          found.emplace(size + 2, axis);
          break;
        }
      }
    }
  }
}

}  // namespace

Sizes by_symbol(const AxisSizes& sizes, DimTable& dims) {
  Sizes symbols;
  for (const auto& [name, size] : sizes) symbols[dims.named(name).symbol()->id] = size;
  return symbols;
}

double elements_at(Model& lowered, const AxisSizes& sizes) {
  double total = 0;
  const Sizes symbols = by_symbol(sizes, lowered.dims);
  const auto add_all = [&](const Values& values) {
    for (const Value value : values) {
      double count = 1;
      for (const Dim& dim : value.type().shape)
        count *= static_cast<double>(dim.evaluate(symbols).value_or(1));
      total += std::abs(count);
    }
  };
  add_all(lowered.graph().inputs());
  walk(lowered.graph(), [&](const Node& node) { add_all(node.outputs()); });
  return total;
}

std::vector<AxisSizes> past_breakpoints(Model& lowered, const ProbeMaker& probes,
                                        const AxisSizes& base) {
  const Sizes symbols = by_symbol(base, lowered.dims);
  std::vector<int> axes;
  for (const std::string& axis : probes.free_axes())
    axes.push_back(lowered.dims.named(axis).symbol()->id);
  std::unordered_set<Dim> seen;
  Breakpoints found;
  walk(lowered.graph(), [&](const Node& node) {
    for (const Value output : node.outputs()) {
      for (const Dim& dim : output.type().shape) {
        if (seen.insert(dim).second) add_breakpoints(dim, axes, symbols, found);
      }
    }
  });
  std::vector<AxisSizes> moved;
  for (const auto& [size, axis] : found) {
    if (moved.size() < kMostBreakpoints)
      moved.push_back(probes.moving(base, probes.free_axes()[axis], size).front());
  }
  return moved;
}

std::vector<AxisSizes> sizes_for_counts(Model& lowered, const ProbeMaker& probes,
                                        const AxisSizes& base) {
  constexpr int64_t kLargest = 1 << 22;
  Shape counts;
  walk(lowered.graph(), [&](const Node& node) {
    if (node.is("Loop") && node.input(0) && node.input(0).as_dims())
      add_line(counts, node.input(0).as_dims()->front());
  });
  std::vector<AxisSizes> found;
  for (const Dim& count : counts) {
    for (const std::string& axis : probes.free_axes()) {
      const auto at = [&](int64_t size) { return probes.moving(base, axis, size).front(); };
      const auto count_at = [&](int64_t size) {
        return count.evaluate(by_symbol(at(size), lowered.dims)).value_or(0);
      };
      if (count_at(1) == count_at(kLargest)) continue;
      for (const int64_t steps : kStepCounts) {
        const auto sizes = std::views::iota(int64_t{1}, kLargest);
        const int64_t size =
            *std::ranges::partition_point(sizes, [&](int64_t x) { return count_at(x) < steps; });
        for (const AxisSizes& way : probes.moving(base, axis, size)) add_line(found, way);
      }
    }
  }
  return found;
}

}  // namespace symport
