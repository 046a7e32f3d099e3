#pragma once

namespace symport::aten {

// The export fails for the attribute "reason", unless the node is in a branch that is never taken.
inline constexpr const char* kRefusal = "symport::refusal";

}  // namespace symport::aten
