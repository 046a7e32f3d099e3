// The families of this folder, one to a file.
#pragma once

#include "symbolics/arguments.h"
#include "symbolics/families.h"

namespace symport::quantized {

void register_conversions(Registry& registry);
void register_layers(Registry& registry);

}  // namespace symport::quantized
