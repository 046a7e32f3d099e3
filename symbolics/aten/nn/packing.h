// Packed sequences. Every operator here gives real packed data, and looks through the packing that
// another one made. Nodes that pack therefore stay in the file only if something else reads them.
#pragma once

#include "ir/expr.h"

namespace symport::nn {

// Where the rows of packed data lie in a padded [time, batch, ...] tensor.
class Packing {
 public:
  // The lengths descend.
  static Packing from_lengths(const Expr& lengths);
  static Packing from_batch_sizes(const Expr& batch_sizes);

  const Expr& lengths() const { return lengths_; }
  // [longest, batch]: whether a sequence has this step.
  Expr mask() const { return mask(longest_); }
  Expr mask(const Dim& time) const;
  Expr batch_sizes() const;

  // The time axis may be longer than the longest sequence.
  Expr pack(const Expr& padded) const;
  // The padded tensor that the data was packed from, with whatever its padding holds; or absent.
  Expr source_of(const Expr& data) const;
  Expr unpack(const Expr& data, const Dim& time, const Expr& padding) const;
  const Dim& longest() const { return longest_; }

 private:
  Packing(Expr lengths, Dim longest) : lengths_(lengths), longest_(std::move(longest)) {}
  Expr places() const;

  Expr lengths_;
  Dim longest_;
};

}  // namespace symport::nn
