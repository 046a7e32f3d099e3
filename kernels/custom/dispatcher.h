#pragma once

#include <memory>

#include "ir/graph.h"

namespace symport {

// Runs an ai.symport::Operator node through PyTorch's dispatcher.
std::shared_ptr<const HostKernel> dispatcher_kernel();

}  // namespace symport
