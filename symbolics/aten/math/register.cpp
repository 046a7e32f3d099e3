#include "symbolics/aten/math/families.h"

namespace symport {

void register_math(Registry& registry) {
  math::register_activations(registry);
  math::register_arithmetic(registry);
  math::register_bessel_functions(registry);
  math::register_bits(registry);
  math::register_comparisons(registry);
  math::register_contractions(registry);
  math::register_differences(registry);
  math::register_error_functions(registry);
  math::register_float_formats(registry);
  math::register_gamma_functions(registry);
  math::register_gradients(registry);
  math::register_histograms(registry);
  math::register_norms(registry);
  math::register_number_logic(registry);
  math::register_numbers(registry);
  math::register_order_statistics(registry);
  math::register_polynomials(registry);
  math::register_products(registry);
  math::register_reductions(registry);
  math::register_scans(registry);
  math::register_searching(registry);
  math::register_selection(registry);
  math::register_sorting(registry);
  math::register_statistics(registry);
  math::register_unary(registry);
  math::register_unique(registry);
}

}  // namespace symport
