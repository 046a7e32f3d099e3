#pragma once

#include "ir/builder.h"

namespace symport {

// Builds inside the subgraph, whose outputs are then what `body` returns.
void build_into(Builder& g, Graph& subgraph, const Builder::Body& body);

// Says that the file shall hold the nodes that `body` builds, such as those of a user's symbolic,
// in the place of `stand_in`, an ai.symport node that computes the same. `body` returns one value
// for each of the stand-in's outputs (absent if nothing uses it), and may use whatever precedes the
// stand-in.
//
// Until the file is written the nodes are a subgraph of the stand-in. So verification runs the
// stand-in's kernel, the rest of the graph sees its types, and no pass can blur the boundary. The
// writer then puts the nodes in its place and stores it in their metadata, from which
// symport.session swaps it back in.
void write_as(Builder& g, Node& stand_in, const Builder::Body& body);

}  // namespace symport
