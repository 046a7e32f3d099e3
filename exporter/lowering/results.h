// Between a call's results as PyTorch nests them and the flat list of tensors that a node gives.
#pragma once

#include "symbolics/call.h"

namespace symport {

// The ATen-level values of the flat list: the tensors that the trace saw, or else every output.
Values result_slots(const Node& node);

// How many of those the call returns. The rest are the new values of arguments that it writes to.
size_t returned_count(const Node& node);

// One of a symbolic's values for each slot, absent where it gives none and nothing needs one.
// Raises, with both counts, if they cannot be paired.
Values match_results(const Node& node, Values given);

// The tensors in a symbolic's result, absent for None.
Values flatten_results(const Operand& result);

// What a symbolic returns, from one value for each slot.
Operand nest_results(const Node& node, const Values& values);

}  // namespace symport
