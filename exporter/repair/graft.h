#pragma once

#include "exporter/workbench.h"

namespace symport {

// Whether one If can give the results of either trace.
bool can_graft(const Trace& trace, const Trace& other);

// Puts what follows the escape into one branch of an If, and all of the other path into the other.
// Lowering shares the part that both have in common, since it never builds a node twice.
void graft(Trace& trace, const Escape& escape, const Path& other);

// Makes the file raise, with this text, unless the escaped value is as it was in the trace.
void require(const Escape& escape, const std::string& text);

// Makes the file raise if this axis of an input is empty.
void require_nonempty(Trace& trace, size_t input, int64_t axis, const std::string& text);

}  // namespace symport
