#pragma once

#include <unordered_map>

#include "ir/graph.h"

namespace symport::legal {

// Tells which sizes can be 0 although no input is empty, as that of x[:, 1:] can.
class LeastSizes {
 public:
  explicit LeastSizes(const Model& model);

  bool may_be_zero(const Dim& size) const;

 private:
  void note_positive(const Dim& size);
  int64_t least_of(int axis) const;
  bool finds_zero(const Dim& size) const;

  std::unordered_map<int, int64_t> least_;  // by symbol, for the axes of inputs
  mutable std::unordered_map<Dim, bool> answers_;
};

}  // namespace symport::legal
