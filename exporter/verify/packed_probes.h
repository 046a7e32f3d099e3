#pragma once

#include "exporter/options.h"
#include "kernels/tensors.h"

namespace symport {

// The tensors of a PackedSequence only make sense together, so no probe can resize one alone. These
// are the example with other packings, as far as its dynamic axes allow. None if it has no such
// input.
std::vector<AtenTensors> other_packings(const std::vector<InputSpec>& specs,
                                        const AtenTensors& example);

}  // namespace symport
