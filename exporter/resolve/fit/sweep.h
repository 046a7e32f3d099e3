// Numbers that pass through code which cannot be followed, and come back as constants.
#pragma once

#include "exporter/resolve/guards.h"

namespace symport {

struct Fit {
  // Null if formulas give the constants of all runs. Else the node of one that has none, or at
  // which some run has other operators.
  const Node* obstacle = nullptr;
  bool has_other_operators = false;
  // Of each swept axis, the sizes from the first to the second were all tried.
  std::map<std::string, std::pair<int64_t, int64_t>> swept = {};
};

// Runs the path at a few other sizes, and at every size of each axis of `to_sweep` as far as the
// budget goes. Puts formulas in the place of the constants that change, which voids `path`'s
// guards.
Fit fit_constants(Workbench& bench, GuardedPath& path, const std::set<std::string>& to_sweep);

}  // namespace symport
