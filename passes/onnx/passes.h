// The passes over ONNX graphs, in the order in which the exporter runs them.
#pragma once

#include "ir/graph.h"

namespace symport {

inline constexpr int kOldestOpset = 11;
inline constexpr int kDefaultOpset = 20;
inline constexpr int kNewestOpset = 26;

// Folds constants and simplifies, in time proportional to the number of nodes.
void optimize(Model& model, int target_opset, bool fold_weights);

// Rewrites what the target opset lacks, and what ONNX Runtime cannot run or gets wrong, in terms of
// other canonical operators. Raises once, naming each operator that needs a later opset.
void legalize(Model& model, int target_opset);

// Changes spelling only, such as axes from an input to an attribute, and sets Model::opset.
// Shape rules and reference kernels do not apply to the graph afterwards.
void spell_for_opset(Model& model, int target_opset);

}  // namespace symport
