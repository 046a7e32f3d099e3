#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/graph.h"

namespace symport {

// Gives the types of a node's outputs from its inputs and attributes. It may give more types than
// the node has outputs. A size that it cannot tell is `dims.fresh()`, never the example's number.
using ShapeRule = std::function<Types(const Node& node, DimTable& dims)>;

class ShapeRules {
 public:
  void add(const std::string& op, ShapeRule rule) { rules_[op] = std::move(rule); }

  const ShapeRule* find(const std::string& op) const {
    const auto found = rules_.find(op);
    return found == rules_.end() ? nullptr : &found->second;
  }

 private:
  std::unordered_map<std::string, ShapeRule> rules_;
};

// One rule for each standard operator that symport emits, at the canonical opset. If and Loop have
// none: Builder types them as it builds their bodies.
const ShapeRules& standard_shape_rules();

}  // namespace symport
