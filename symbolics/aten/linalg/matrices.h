// Batches of matrices: the last two axes are rows and columns, and the others broadcast.
#pragma once

#include "symbolics/arguments.h"
#include "symbolics/aten/math/iteration.h"

namespace symport::linalg {

using math::repeat;

Shape batch_of(Value a);
// [rows, 1] and [columns].
Expr row_numbers(const Expr& a);
Expr column_numbers(const Expr& a);
// By a scalar index. These keep their axis.
Expr row(const Expr& a, Value index);
Expr column(const Expr& a, Value index);
// Row i of the result is row order[..., i, 0] of a.
Expr rows_in_order(const Expr& a, const Expr& order);
// `order` with two of its values exchanged.
Expr exchanged(const Expr& order, const Expr& a, const Expr& b);

Expr identity(Builder& g, const Dim& rows, const Dim& columns, DType dtype);
Expr diagonal(const Expr& a);
Expr lower_triangle(const Expr& a);
// The symmetric matrix that has a's lower triangle.
Expr mirrored(const Expr& a);
// b with the batch axes of both.
Expr batched_with(const Expr& b, Value a);
// Of numbers that are not negative, along the last axis; 0 if there are none.
Expr largest(const Expr& x);
// LAPACK's info: the place of the first true along the last axis counting from 1, or else 0.
Expr first_failure(const Expr& failed);
// Whether a right-hand side is a batch of vectors, by the rule of torch.linalg.solve.
bool holds_vectors(const Call& call, Value a, Value b);

// Gaussian elimination with partial pivoting, in LAPACK's format.
struct Lu {
  Expr factors;
  Expr pivots;  // int32, counting from 1
  Expr order;   // [..., rows, 1]: the rows of the matrix that L times U gives

  Expr info() const { return first_failure(diagonal(factors) == 0); }
};

Lu factor_lu(const Expr& a);
Lu lu_from(const Expr& factors, const Expr& pivots);
Expr solve_lu(const Lu& lu, const Expr& b);
Expr inverse(const Expr& a);

}  // namespace symport::linalg
