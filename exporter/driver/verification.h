// Holds a finished graph to the untraced model. That tests the translations, and backs up what
// capture cannot see. It decides no guard.
#pragma once

#include "exporter/resolve/resolver.h"
#include "exporter/verify/compiled.h"
#include "exporter/verify/runtime.h"

namespace symport {

struct Verification {
  std::vector<Trial> trials;    // where eager and the graph both answered
  std::vector<Location> draws;  // the custom nodes that draw random numbers
  bool is_telling = false;      // some number was compared
  std::string doubt;            // why the comparisons show nothing; empty if they do
  // Axes at whose size 0 the graph gives a wrong answer, so that it must raise there.
  Strings must_not_be_empty;
};

// Raises Mismatch if the graph differs, unless Workbench::next_plan then has a plan that may mend
// it.
Verification verify(Workbench& bench, Path& path, const Resolution& resolution,
                    const Compiled& compiled);

}  // namespace symport
