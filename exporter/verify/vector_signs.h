// Singular vectors and eigenvectors are unique only up to sign, and those that complete a basis up
// to rotation. A graph chooses otherwise than LAPACK, which is right where no result can tell.
#pragma once

#include <functional>

#include "exporter/trace/tensors.h"

namespace symport {

// Whether the traced value is a matrix of such vectors.
bool gives_vectors(Value traced);

// Lets each decomposition's translation choose. Gives whether the graph uses any of their vectors.
bool allow_any_signs(Graph& graph);

// Whether the results of a run change when PyTorch's kernels are made to choose otherwise.
bool depends_on_signs(const std::function<Trace()>& run);

// Whether results change with the signs of vectors whose singular values are zero, each for itself.
// Rounding settles those, so the inputs then have no one answer.
bool depends_on_null_vectors(const std::function<AtenTensors()>& run, const AtenTensors& wanted);

// Whether `got` decomposes the matrix as well as PyTorch's vectors do.
bool are_other_vectors(Value traced, const at::Tensor& matrix, const at::Tensor& got,
                       const at::Tensor& wanted);

}  // namespace symport
