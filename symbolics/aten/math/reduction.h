// Reductions with PyTorch's results for NaN, for empty tensors and for tensors with no axes.
#pragma once

#include "symbolics/arguments.h"

namespace symport::math {

struct Reduction {
  Ints axes;  // none leaves the tensor as it is
  bool keep_dims = false;

  // From the arguments "dim" and "keepdim". No dim, or an empty list, stands for all axes.
  static Reduction of(const Call& call, Value x);
  static Reduction of_all(Value x) { return {all_axes(x.rank())}; }

  Reduction keeping() const { return {axes, true}; }
  // How many elements go into each result.
  Dim count(Value x) const;
  // `op` is ReduceSum or one of its kin.
  Expr apply(const std::string& op, Expr x) const;
};

enum class Extreme : uint8_t { Least, Greatest };

inline Expr sum(Expr x, const Reduction& over) { return over.apply("ReduceSum", x); }
Expr mean(Expr x, const Reduction& over);
Expr any(Expr x, const Reduction& over);
Expr all(Expr x, const Reduction& over);
// How many elements are not zero, as int64.
Expr count_nonzero(Expr x, const Reduction& over);
// NaN if any element is.
Expr extreme(Extreme which, Expr x, const Reduction& over);
Expr vector_norm(Expr x, double order, const Reduction& over);

// Numbers without NaN that compare as x's do, with x's NaNs at the given end.
Expr order_key(Expr x, Extreme nan_is);
// The first place of the extreme along one axis, or of the first NaN.
Expr arg_extreme(Extreme which, Expr x, int64_t axis, bool keep_dims);

// The argument "self" in the type that sum and prod give: "dtype", or else int64 for integers.
Expr summand(Builder& g, const Call& call);

}  // namespace symport::math
