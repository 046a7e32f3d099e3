#pragma once

#include "exporter/options.h"
#include "kernels/tensors.h"

namespace symport::precision {

// Of each named output, over all samples. An answer that is missing or has another shape is lost
// altogether.
std::vector<Report::Loss> losses(const Strings& names, const std::vector<AtenTensors>& got,
                                 const std::vector<AtenTensors>& wanted);

// The worst loss as a share of what is allowed.
double share_of_budget(const std::vector<Report::Loss>& losses, double max_kl, double min_cosine);

std::string in_words(const Report::Loss& loss);

}  // namespace symport::precision
