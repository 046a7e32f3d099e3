#pragma once

#include "exporter/resolve/guards.h"

namespace symport {

// Each path proves its guards from what it knows, but the file may come to a shared node by a
// combination of sides that no path took. So each guard without an ending of its own is proved
// again in the joined graph, and checked where that fails. Returns whether it added a check, and
// nothing if some guard can have none, or would need one on data without `may_check_data`.
std::optional<bool> audit(Workbench& bench, Trace& trace, const Lowered& lowered,
                          bool may_check_data);

}  // namespace symport
