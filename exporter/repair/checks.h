// Marks on a trace that make the file raise where it would be wrong.
#pragma once

#include "exporter/repair/guards.h"

namespace symport {

// Makes the file raise, with the guard's text, unless the guard is as it was in the trace.
void require(const Guard& guard);

// Makes the file raise if it comes to `place` and this axis of an input is empty.
void require_nonempty(Node& place, Value input, int64_t axis, const std::string& text);

}  // namespace symport
