// The least precise floating type that a computation passes through, which sets its tolerance.
#pragma once

#include "ir/graph.h"

namespace symport {

// `found`, unless `other` is a floating type with less precision.
DType coarser(DType found, DType other);

DType coarsest_float(const Model& model);

}  // namespace symport
