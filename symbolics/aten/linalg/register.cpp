#include "symbolics/aten/linalg/families.h"

namespace symport {

void register_linalg(Registry& registry) {
  linalg::register_factorizations(registry);
  linalg::register_indefinite(registry);
  linalg::register_matrix_functions(registry);
  linalg::register_solvers(registry);
  linalg::register_spectra(registry);
}

}  // namespace symport
