// Each file of this folder adds its operators through one function.
#pragma once

#include "symbolics/arguments.h"
#include "symbolics/families.h"

namespace symport::math {

void register_activations(Registry& registry);
void register_arithmetic(Registry& registry);
void register_bessel_functions(Registry& registry);
void register_bits(Registry& registry);
void register_comparisons(Registry& registry);
void register_contractions(Registry& registry);
void register_differences(Registry& registry);
void register_error_functions(Registry& registry);
void register_float_formats(Registry& registry);
void register_gamma_functions(Registry& registry);
void register_gradients(Registry& registry);
void register_histograms(Registry& registry);
void register_norms(Registry& registry);
void register_number_logic(Registry& registry);
void register_numbers(Registry& registry);
void register_order_statistics(Registry& registry);
void register_polynomials(Registry& registry);
void register_products(Registry& registry);
void register_reductions(Registry& registry);
void register_scans(Registry& registry);
void register_searching(Registry& registry);
void register_selection(Registry& registry);
void register_sorting(Registry& registry);
void register_statistics(Registry& registry);
void register_unary(Registry& registry);
void register_unique(Registry& registry);

}  // namespace symport::math
