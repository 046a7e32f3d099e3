#include "passes/onnx/simplify/rules.h"

#include "passes/onnx/simplify/match.h"

namespace symport::simplify {

void Rules::add(std::initializer_list<const char*> ops, Rule rule) {
  for (const char* op : ops) by_op_[op].push_back(rule);
}

bool Rules::apply(Rewriter& g, Node& node) const {
  const auto found = by_op_.find(node.op());
  if (found == by_op_.end() || !is_typed(node)) return false;
  bool changed = false;
  for (const Rule rule : found->second) {
    try {
      changed |= rule(g, node);
    } catch (const ExportError&) {  // NOLINT(bugprone-empty-catch)
      // The builder may refuse what a user's symbolic wrote. Rules build before they replace, so
      // the node is still right as it is.
    }
    if (node.is_erased()) break;
  }
  return changed;
}

}  // namespace symport::simplify
