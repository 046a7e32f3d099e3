// The least precise floating type that a computation passes through, which sets its tolerance.
#pragma once

#include <functional>

#include "exporter/capture/call_watch.h"
#include "ir/graph.h"

namespace symport {

// `found`, unless `other` is a floating type with less precision.
DType coarser(DType found, DType other);

DType coarsest_float(const Model& model);
DType coarsest_argument(const at::RecordFunction& call);
// Among the arguments of all operators that the code calls, also inside composites and kernels.
DType coarsest_float_in(const std::function<void()>& code);

}  // namespace symport
