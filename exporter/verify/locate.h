#pragma once

#include "exporter/verify/compiled.h"

namespace symport {

struct Finding {
  // The first ATen-level node whose translation is wrong, and how. Null if none is.
  const Node* node = nullptr;
  std::string detail;
  // What two runs need not agree on, and so could not be compared: random numbers and ties.
  Strings unchecked;
  // The custom nodes among them that draw.
  std::vector<Location> draws;
  // An operator is as right as it can be, but further from PyTorch's than by its last places.
  bool is_coarse = false;
};

// Runs the path's graph on the probe, giving each operator eager's own inputs. So rounding does not
// pile up, and the first operator that differs is the one at fault. If the operators are right and
// the results still differ, the node is the graph's end.
Finding locate(Workbench& bench, Path& path, const Probe& probe);

}  // namespace symport
