// Each folder of symbolics adds its families through one function.
#pragma once

#include <initializer_list>
#include <string_view>

#include "symbolics/registry.h"

namespace symport {

// Adds one symbolic under several names, each of which is prefixed with `space`.
void add_all(Registry& registry, std::initializer_list<std::string_view> names,
             const Symbolic& symbolic, std::string_view space = "aten::");

void register_math(Registry& registry);
void register_tensor(Registry& registry);
void register_nn(Registry& registry);
void register_vision(Registry& registry);
void register_linalg(Registry& registry);  // after register_math, whose norms it extends
// Extends the real symbolics, and so comes after them.
void register_complex(Registry& registry);
void register_quantized(Registry& registry);

}  // namespace symport
