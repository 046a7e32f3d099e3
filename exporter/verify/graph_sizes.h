// What the shapes in a lowered graph tell of other sizes of its inputs.
#pragma once

#include <array>
#include "exporter/verify/probes.h"

namespace symport {

Sizes by_symbol(const AxisSizes& sizes, DimTable& dims);

// The elements of all tensors that the graph makes, as far as sizes tell.
double elements_at(Model& lowered, const AxisSizes& sizes);

// Sizes past each point at which a size in the graph changes its formula, as that of `x[:512]`
// does. Each has one axis moved from `base`.
std::vector<AxisSizes> past_breakpoints(Model& lowered, const ProbeMaker& probes,
                                        const AxisSizes& base);

inline constexpr std::array<int64_t, 4> kStepCounts{0, 1, 2, 9};
// Sizes at which each Loop whose count they give takes no step, one, two and many. Each has one
// axis moved from `base`.
std::vector<AxisSizes> sizes_for_counts(Model& lowered, const ProbeMaker& probes,
                                        const AxisSizes& base);

}  // namespace symport
