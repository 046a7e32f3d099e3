#include "symbolics/custom/stand_in.h"

#include "ir/custom_format.h"

namespace symport {

void write_as(Builder& g, Node& stand_in, const Builder::Body& body) {
  Graph& nodes = g.model().new_subgraph();
  stand_in.attributes.set({custom_format::kWrittenAs, &nodes});
  g.enter(nodes);
  try {
    nodes.set_outputs(body());
  } catch (...) {
    g.leave();
    throw;
  }
  g.leave();
  if (nodes.outputs().size() != stand_in.outputs().size()) {
    fail("the symbolic gives {} outputs, but the call has {}", nodes.outputs().size(),
         stand_in.outputs().size());
  }
}

}  // namespace symport
