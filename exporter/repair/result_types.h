#pragma once

#include "exporter/workbench.h"

namespace symport {

// The types of a call's tensor results, found by running the program at other sizes and values and
// fitting each axis to the sizes of the call's arguments. An axis that fits nothing is a new
// symbol.
Types observe_result_types(Workbench& bench, Path& path, const Call& call, DimTable& dims);

}  // namespace symport
