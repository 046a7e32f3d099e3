// No two runs agree on random numbers. With the same arbitrary numbers in their place, all else
// can be compared.
#pragma once

#include "ir/graph.h"

namespace symport {

bool draws_random_numbers(const Model& model);

// Puts a formula in the place of each random operator.
void fix_draws(Model& model);

// The outputs that random numbers still reach. A custom node draws them if it is of one of `calls`.
std::vector<bool> random_outputs(const Model& model, const std::vector<Location>& calls);

}  // namespace symport
