// Inputs on which a guard does not hold.
#pragma once

#include "exporter/resolve/prove.h"

namespace symport {

// Whether a run at these sizes is within the budget of time and memory for probes: a small multiple
// of the example's, or with `at_need` a larger one.
bool is_affordable(const Workbench& bench, const GuardedPath& path, const AxisSizes& sizes,
                   bool at_need = false);

// What the open guards before this one leave of the sizes.
Facts facts_before(const GuardedPath& path, const std::vector<Standing>& standings, size_t index);

// Sizes at which the guard is the first of its path to flip. The best are first: those that flip
// few later guards, and that are near the path's own.
std::vector<AxisSizes> find_witnesses(const Workbench& bench, GuardedPath& path,
                                      const std::vector<Standing>& standings, size_t index);

// Inputs that may flip a guard on data: with one of its own numbers in them, or larger.
std::vector<Probe> guess_witnesses(const Workbench& bench, const GuardedPath& path,
                                   const Guard& guard);

}  // namespace symport
