#pragma once

#include "ir/builder.h"
#include "symbolics/operand.h"

namespace symport {

// Lets lowering go on past an operator that it cannot translate, so that the user hears of all of
// them at once, and only of those that matter.
class Failures {
 public:
  // Stand-ins for the node's results, with their traced types.
  Operands add(Builder& g, const Node& node, const Operands& arguments, const std::string& reason);

  // Whether an argument is a stand-in of which nothing is known, so that the node cannot be tried.
  static bool is_blocked(const Operands& arguments);
  static Operands pass_on(Builder& g, const Node& node, const Operands& arguments);

  // Raises Unsupported if any of the values depends on a failure.
  void raise_if_needed(Values needed) const;

 private:
  Strings lines_;
};

// The values in an operand, through lists.
void collect_values(const Operand& operand, Values& values);

}  // namespace symport
