#pragma once

#include "ir/custom_format.h"
#include "symbolics/call.h"

namespace symport {

// An ai.symport::Operator node that makes this call through PyTorch's dispatcher.
//
// `outputs` are the types of the operator's results, flat and without those that are None, followed
// by the new value of each tensor that the schema says the operator writes. A result that is a
// number is a scalar (bool, int64 or float64), and a complex one has a last axis of 2.
// Raises Unsupported for a list of tensors whose length is not known.
Node& emit_operator_node(Builder& g, const Call& call, const Types& outputs);

}  // namespace symport
