// No two runs agree on random numbers. With the same arbitrary numbers in their place, all else
// can be compared.
#pragma once

#include "ir/graph.h"
#include "kernels/tensors.h"

namespace symport {

bool draws_random_numbers(const Model& model);

// Puts a formula in the place of each random operator.
void fix_draws(Model& model);

// The model's first outputs, undefined where random numbers still reach them. A custom node draws
// such numbers if it is of one of `calls`.
AtenTensors without_random(AtenTensors outputs, const Model& model,
                           const std::vector<Location>& calls);

}  // namespace symport
