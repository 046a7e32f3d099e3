// Where PyTorch's result of an operator is not the only right one.
#pragma once

#include <functional>

#include "ir/graph.h"
#include "kernels/tensors.h"

namespace symport {

// What a traced value was in eager; undefined if that is not known.
using EagerValues = std::function<at::Tensor(Value)>;

// Whether the operator may choose among equal elements, and the two sets of indices name equal
// ones.
bool differs_only_in_ties(const Node& node, const EagerValues& eager, const at::Tensor& got,
                          const at::Tensor& wanted);

bool is_left_unfilled(const Node& node);

// Whether the operator divides by a deviation, which makes its results of size 1. Where they are
// far smaller, the elements were all equal, and PyTorch's results are magnified rounding.
bool standardizes(const Node& node);

// Whether a factorization reports a failure in `info`, which leaves its other results unspecified.
bool reports_failure(const Node& node, const EagerValues& eager);

// Whether the operator rounds to quantization steps, and `got` is as near to PyTorch's result as a
// rounding that goes the other way leaves it. `translated` is the ONNX value that `got` is.
bool is_one_step_off(const Node& node, Value translated, const at::Tensor& got,
                     const at::Tensor& wanted);

// Whether PyTorch's kernel quantizes, or solves, in a way that differs from the graph's by more
// than the last places of its result.
bool rounds_coarsely(const Node& node);

// The relative error that rounding may cause in an operator that inverts or factors a matrix, by
// that matrix's condition number. Infinite for a singular one, and 0 for any other operator.
double magnified_rounding(const Node& node, const EagerValues& eager);

}  // namespace symport
