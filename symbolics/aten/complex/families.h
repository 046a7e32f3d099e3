// The families of this folder, one to a file.
#pragma once

#include "symbolics/arguments.h"
#include "symbolics/families.h"

namespace symport::complex_ops {

// These two extend the real symbolics, which must be registered already.
void register_linear(Registry& registry);
void register_formulas(Registry& registry);

void register_fourier(Registry& registry);
void register_short_time(Registry& registry);

}  // namespace symport::complex_ops
