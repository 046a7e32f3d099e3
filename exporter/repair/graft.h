#pragma once

#include "exporter/repair/join.h"

namespace symport {

// A branch of a trace, and the path that takes it the other way.
struct Fork {
  const Escape* escape;
  const Path* other;
  Join join;
};

// Whether one If can give the results of either trace.
bool can_graft(const Trace& trace, const Trace& other);

// Makes an If of each fork, from what either side does up to their join. The forks are in program
// order, and each lies within an earlier one or after it. Raises KeepSidesApart if one reads what
// only a side of an earlier one computes.
void graft(Trace& trace, const std::vector<Fork>& forks);

}  // namespace symport
