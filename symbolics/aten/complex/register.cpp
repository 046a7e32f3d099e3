#include "symbolics/aten/complex/families.h"

namespace symport {

void register_complex(Registry& registry) {
  complex_ops::register_linear(registry);
  complex_ops::register_formulas(registry);
  complex_ops::register_fourier(registry);
  complex_ops::register_short_time(registry);
}

}  // namespace symport
