// The families of this folder, one to a file.
#pragma once

#include "symbolics/families.h"

namespace symport::linalg {

void register_factorizations(Registry& registry);
void register_indefinite(Registry& registry);
void register_matrix_functions(Registry& registry);
void register_solvers(Registry& registry);
void register_spectra(Registry& registry);

}  // namespace symport::linalg
