#pragma once

#include <initializer_list>
#include <string>
#include <unordered_map>
#include <vector>

#include "passes/onnx/rewriter.h"

namespace symport::simplify {

// The rules that each operator's nodes are shown to, in the order in which they were added. A rule
// sees only nodes whose inputs and outputs are tensors of known type and rank.
class Rules {
 public:
  using Rule = bool (*)(Rewriter& g, Node& node);

  void add(std::initializer_list<const char*> ops, Rule rule);
  bool apply(Rewriter& g, Node& node) const;

 private:
  std::unordered_map<std::string, std::vector<Rule>> by_op_;
};

void register_no_ops(Rules& rules);
void register_elementwise(Rules& rules);
void register_broadcasts(Rules& rules);
void register_reshapes(Rules& rules);
void register_transposes(Rules& rules);
void register_slices(Rules& rules);
void register_layers(Rules& rules);
void register_gelu(Rules& rules, int target_opset);
void register_norms(Rules& rules, int target_opset);
// These change weights.
void register_affine(Rules& rules);
void register_tied_tables(Rules& rules);

}  // namespace symport::simplify
