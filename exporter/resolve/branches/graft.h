#pragma once

#include "exporter/resolve/branches/join.h"

namespace symport {

// A branch of a trace, and the path that takes it the other way.
struct Fork {
  const Escape* escape;
  std::shared_ptr<const Path> other;
  Join join;
};

// Why one If cannot give the results of either trace; nothing if it can.
std::optional<std::string> unlike_results(const Trace& trace, const Trace& other);

// Makes an If of each fork, from what either side does up to their join. The forks are in program
// order, and each lies within an earlier one or after it. Fails, and leaves the trace useless,
// if one reads what only a side of an earlier one computes.
[[nodiscard]] bool graft(Trace& trace, const std::vector<Fork>& forks);

}  // namespace symport
