// How far rounding alone can move a graph's results. Each operator is run in float64, once with its
// result rounded to the nearest and then with a few units of error in the last place. What that
// moves, by an operator's magnification or across a threshold, a right file may have moved too.
#pragma once

#include "exporter/verify/compare.h"
#include "ir/graph.h"

namespace symport {

class RoundingBound {
 public:
  // The model draws no random numbers. Errors of up to `most_units` in the last place are tried.
  RoundingBound(const Model& model, AtenTensors inputs, Comparer comparer, int most_units,
                std::function<void()> checkpoint);

  // Of the graph's first outputs. An undefined one is passed over.
  Comparison compare(const AtenTensors& got);

 private:
  AtenTensors run(double units, int seed) const;
  bool widen();
  Comparison compare(size_t output, const at::Tensor& got) const;

  const Model& model_;
  AtenTensors inputs_;
  Comparer comparer_;
  int most_units_;
  std::function<void()> checkpoint_;
  AtenTensors exact_;
  // For each element, the farthest that a run was from exact_. Undefined if sizes changed too.
  AtenTensors spread_;
  size_t rounds_ = 0;
};

}  // namespace symport
