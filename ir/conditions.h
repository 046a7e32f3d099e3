#pragma once

#include "ir/graph.h"
#include "ir/size_set.h"

namespace symport {

// That a bool or an integer of an ONNX graph is as expected, if sizes can say that.
std::optional<Condition> condition_of(Value value, double expected, bool is_truth);

}  // namespace symport
