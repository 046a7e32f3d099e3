// Each folder of symbolics adds its families through one function.
#pragma once

#include "symbolics/registry.h"

namespace symport {

void register_math(Registry& registry);
void register_tensor(Registry& registry);
void register_nn(Registry& registry);
void register_vision(Registry& registry);
void register_linalg(Registry& registry);  // after register_math, whose norms it extends
// Extends the real symbolics, and so comes after them.
void register_complex(Registry& registry);

}  // namespace symport
