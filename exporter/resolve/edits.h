// What a verdict changes in a trace, and what it adds to the report.
#pragma once

#include "exporter/resolve/guards.h"
#include "exporter/resolve/policy.h"

namespace symport {

// Report::Guard::how of a precondition.
inline constexpr const char* kPyTorchRaisesToo = "PyTorch raises outside it";

// Marks the guard's node with its verdict. A check makes the file raise with the guard's text.
void mark(const Guard& guard, Verdict verdict);
// Gives a branch of another path, which that has come to in the same state, the same marks.
void copy_marks(const Node& from, Node& to);

// Makes the file raise unless a dynamic axis has one of the sizes from `least` to `most`. Gives
// that in words.
std::string require_range(Trace& trace, const std::vector<InputSpec>& inputs,
                          const std::string& axis, int64_t least, int64_t most);

// `text` is the guard's, with any condition under which it is reached. `why` is what keeps
// the other side of a Limit out of the file.
void report_verdict(Report& report, const std::string& text, const Location& place, Verdict verdict,
                    const std::string& why = {});

void report_loop(Report& report, const Location& place);
// For an If that has been reported, and has then proved needless.
void report_dropped_if(Report& report, const Location& place);

}  // namespace symport
