#include "symbolics/custom/stand_in.h"

#include "ir/custom_format.h"

namespace symport {

void build_into(Builder& g, Graph& subgraph, const Builder::Body& body) {
  g.enter(subgraph);
  try {
    subgraph.set_outputs(body());
  } catch (...) {
    g.leave();
    throw;
  }
  g.leave();
}

void write_as(Builder& g, Node& stand_in, const Builder::Body& body) {
  Graph& nodes = g.model().new_subgraph();
  stand_in.attributes.set({custom_format::kWrittenAs, &nodes});
  build_into(g, nodes, body);
  if (nodes.outputs().size() != stand_in.outputs().size()) {
    fail("the symbolic gives {} outputs, but the call has {}", nodes.outputs().size(),
         stand_in.outputs().size());
  }
}

}  // namespace symport
