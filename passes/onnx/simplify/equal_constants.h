#pragma once

#include <functional>

#include "ir/graph.h"

namespace symport::simplify {

// Of the constants for which `is_eligible` holds, makes those of equal type and bytes one value:
// the first that is used. Pinned nodes keep their inputs.
void merge_equal_constants(Model& model, const std::function<bool(Value)>& is_eligible);

}  // namespace symport::simplify
