#pragma once

#include "symbolics/aten/linalg/matrices.h"

namespace symport::linalg {

// A singular value decomposition by one-sided Jacobi rotations, in float64. The signs of its
// vectors differ from LAPACK's.
class Singular {
 public:
  static Singular values_of(const Expr& a) { return {a, false}; }
  static Singular with_vectors(const Expr& a) { return {a, true}; }

  // [..., min(rows, columns)], descending.
  const Expr& values() const { return values_; }
  // Takes the values that do not exceed the cutoff, which is [..., 1], for zero. Needs the vectors.
  Expr pseudo_inverse(const Expr& cutoff) const;
  // As columns, in the order of the values. With `is_full`, further ones make a square matrix.
  Expr left_vectors(bool is_full) const { return vectors(!is_tall_, is_full); }
  Expr right_vectors(bool is_full) const { return vectors(is_tall_, is_full); }

 private:
  Singular(const Expr& a, bool keep_vectors);
  Expr vectors(bool of_rotation, bool is_full) const;

  bool is_tall_;
  Expr rotated_;  // orthogonal rows: `rotation_` times the matrix, or its transpose if that is tall
  Expr rotation_;  // absent without vectors
  Expr lengths_;   // of the rows of `rotated_`
  Expr values_;
};

}  // namespace symport::linalg
