#include "symbolics/aten/quantized/families.h"

namespace symport {

void register_quantized(Registry& registry) {
  quantized::register_conversions(registry);
  quantized::register_layers(registry);
}

}  // namespace symport
