// The families of this folder, one to a file.
#pragma once

#include "symbolics/registry.h"

namespace symport::quantized {

void register_conversions(Registry& registry);
void register_layers(Registry& registry);

}  // namespace symport::quantized
