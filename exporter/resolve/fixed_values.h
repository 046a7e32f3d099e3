// The guards that are no branches: values that left the trace, and what symbolics assumed. No
// answer can be forced on them, so they have no other side to join.
#pragma once

#include "exporter/resolve/fit/sweep.h"
#include "exporter/resolve/policy.h"
#include "exporter/resolve/prove.h"

namespace symport {

// Whether it fixes how many steps a loop takes, or how many pieces a tensor is cut into.
bool counts_steps(const Guard& guard);
// Whether following the numbers of its function may do away with the guard.
bool may_be_followed(const Guard& guard, Program& program);

// Whether a formula may stand for what came of the value, since sizes alone decide that.
bool may_be_fitted(const Guard& guard);

// All but whether it is fitted or vouched for.
Evidence examine_fixed_value(Workbench& bench, GuardedPath& path,
                             const std::vector<Standing>& standings, size_t index);

// Whether a check of the guard would leave an axis one size, unless that axis may become static.
bool pins_axis(const Workbench& bench, const GuardedPath& path,
               const std::vector<Standing>& standings, size_t index);

}  // namespace symport
