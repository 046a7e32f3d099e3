#pragma once

#include "exporter/resolve/guards.h"

namespace symport {

// Whether two resolved paths compute the same, with the same checks and Ifs, after a branch.
bool is_same_after(const Trace& ours, const Trace& theirs, size_t ordinal);

// Does away with each If of which one side is taken at only a few sizes, and is at each of those
// the same graph as the other side. So it is for attention over one position with and without a
// causal mask. Gives the origins of the Ifs that went.
std::vector<Origin> drop_needless_ifs(Workbench& bench, Path& path, const Lowered& lowered);

}  // namespace symport
