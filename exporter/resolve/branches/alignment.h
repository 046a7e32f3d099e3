// The joins of many branches, from one trace that takes each of them the other way.
#pragma once

#include "exporter/resolve/branches/join.h"

namespace symport {

struct Turned {
  Node* ours;
  const Node* theirs;
};

// A join for each branch, in order, up to the first that has none before the next branch. Neither
// trace shows which variable a value is in, so that is guessed, and find_other_route must confirm
// it.
std::vector<Join> align(const Side& taken, const Side& other, const std::vector<Turned>& branches);

}  // namespace symport
