#pragma once

#include "symbolics/registry.h"

namespace symport::tensor_ops {

void register_dicts(Registry& registry);

}  // namespace symport::tensor_ops
