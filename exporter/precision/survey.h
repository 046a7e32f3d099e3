// What the float32 graph computes on the samples.
#pragma once

#include <unordered_map>

#include "exporter/precision/layers.h"
#include "kernels/tensors.h"

namespace symport::precision {

// Of the finite numbers, and of 0.
struct Span {
  double least = 0;
  double greatest = 0;

  double reach() const { return std::max(-least, greatest); }
};

struct Seen {
  bool has_run = false;
  double reach = 0;    // of all its floats, whether taken or given
  Span input, output;  // the first of each
  at::Tensor squares;  // of a product: the sum of its input's squares, for each feature
};

struct Survey {
  std::vector<Seen> nodes;           // in the order of `nodes_in_order`
  std::vector<AtenTensors> outputs;  // for each sample
};

Survey survey(const Model& model, const std::vector<AtenTensors>& samples,
              const std::function<void()>& checkpoint);

// For the nodes of a copy of the surveyed model.
using Sights = std::unordered_map<const Node*, const Seen*>;
Sights sights_of(const Model& copy, const Survey& survey);

// Each node computes in float32 and rounds its results, as on a GPU. ONNX Runtime's CPU provider
// leaves most of that rounding out, and so hides an overflow.
AtenTensors run_with_rounding(const Model& model, const AtenTensors& inputs,
                              const std::function<void()>& checkpoint);

}  // namespace symport::precision
