#include "ir/well_formed.h"

#include "tests/cpp/graph_fixture.h"

namespace symport {
namespace {

using WellFormed = GraphTest;

TEST_F(WellFormed, ANodeMayNotReadWhatComesAfterIt) {
  const Value first = g.op("Sin", {input({n})});
  const Value second = g.op("Cos", {first});
  model.graph().set_outputs({second});
  EXPECT_NO_THROW(expect_well_formed(model, "building"));
  first.producer()->set_input(0, second);
  EXPECT_THROW(expect_well_formed(model, "building"), ExportError);
}

}  // namespace
}  // namespace symport
