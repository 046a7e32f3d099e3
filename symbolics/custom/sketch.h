// A sketch is a Model that holds ONNX nodes as someone else wrote them: in the spelling of its own
// opset, and with only the types that its author declared, where Type::kVaries is an open axis.
#pragma once

#include "ir/builder.h"

namespace symport {

// Gives the nodes the canonical opset's spelling. A form that had gone by the sketch's opset, such
// as Squeeze with an attribute, is read as what it last meant.
void respell(Model& sketch);

// Builds a canonical sketch on these inputs, and gives its outputs, of which some may be absent.
// A node that no shape rule can type is copied as it is, and no pass will change it.
Values replay(Builder& g, const Graph& sketch, const Values& inputs);

// Keeps the passes from touching a node, as they leave alone any that has a name of its own.
Node& pin(Node& node);

}  // namespace symport
