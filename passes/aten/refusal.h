#pragma once

#include "passes/aten/vocabulary.h"

namespace symport::aten {

// The export fails for the attribute "reason", unless the node is in a branch that is never taken.
inline constexpr const char* kRefusal = "symport::refusal";

inline void refuse(const Writer& out, const std::string& reason) {
  out.node(kRefusal, {}, {{"reason", reason}}).add_output({DType::Int64, {}});
}

}  // namespace symport::aten
