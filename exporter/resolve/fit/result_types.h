#pragma once

#include "exporter/verify/workbench.h"

namespace symport {

// The types of a call's tensor results, found by running the program at other sizes and values.
// Each axis follows the first claim that those runs bear out, or else is fitted to the sizes of the
// call's arguments. An axis that fits nothing is a new symbol.
Types observe_result_types(Workbench& bench, Path& path, const Call& call,
                           const std::vector<Claim>& claims, DimTable& dims);

}  // namespace symport
