// What each opset has, and what ONNX Runtime's CPU provider can run of it.
#pragma once

#include "ir/graph.h"

namespace symport::legal {

// The first opset that has the operator.
int first_opset(const std::string& op);
// The first opset that can say what this node says, if need be in another spelling.
int first_opset(const Node& node);

// The element type that chooses the node's kernel.
DType operand_type(const Node& node);
// Whether the node would be valid, and would run, with that element type.
bool has_kernel(const Node& node, DType dtype, int opset);
bool has_kernel(const std::string& op, DType dtype, int opset);

// False if the rank is not known.
bool has_rank(Value value, int64_t rank);
// The elements of an input, if it is a constant.
std::optional<Ints> constant_integers(Value value);

}  // namespace symport::legal
