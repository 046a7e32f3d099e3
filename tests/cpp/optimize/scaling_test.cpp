// Each graph is large enough for quadratic work to take many times the limit, and for a recursion
// over its depth to overflow the stack.
#include <ctime>

#include "tests/cpp/optimize/optimize_fixture.h"

namespace symport {
namespace {

class ScalingTest : public OptimizeTest {
 protected:
  static constexpr int64_t kCount = 30000;
  static constexpr int kSlack = 25;

  void SetUp() override {
    // A chain of as many nodes, which no rule changes, shows how fast this machine is.
    Model plain;
    const std::clock_t begun = std::clock();
    Builder builder(plain.graph());
    Value x = plain.graph().add_input({DType::Float32, {n, 4}});
    for (int i = 0; i < kCount; ++i) x = builder.op("Sin", {x});
    plain.graph().add_output(x);
    optimize(plain, opset, fold_weights);
    start_ = std::clock();
    limit_ = kSlack * (start_ - begun);
  }
  void TearDown() override { EXPECT_LT(std::clock() - start_, limit_); }

  Values rows_of(Value x) {
    Values rows = g.op("Split", {x}, {{"num_outputs", kCount}}, Outputs{kCount});
    for (Value& row : rows) row = squeeze(g, row, {0});
    return rows;
  }

  size_t nodes_left(const Values& results) {
    model.graph().set_outputs(results);
    optimize(model, opset, fold_weights);
    return model.graph().nodes().size();
  }

 private:
  std::clock_t start_ = 0;
  std::clock_t limit_ = 0;
};

TEST_F(ScalingTest, ALongChainCollapses) {
  Value x = input({n, 4});
  for (int i = 0; i < 2 * kCount + 1; ++i) x = transpose(g, x, {1, 0});
  EXPECT_EQ(nodes_left({x}), 1);
}

TEST_F(ScalingTest, ManyNodesDifferInOneAttribute) {
  Values fills;
  input({n});
  for (int i = 0; i < kCount; ++i) fills.push_back(full(g, {n}, i, DType::Float32));
  EXPECT_EQ(nodes_left(fills), kCount + 1);
}

TEST_F(ScalingTest, ASplitHasManyParts) {
  EXPECT_EQ(nodes_left(rows_of(input({kCount, n}))), kCount + 1);
}

TEST_F(ScalingTest, AWeightIsSplitIntoManyParts) {
  const Value w = weight("w", {kCount, 2});
  EXPECT_EQ(nodes_left(rows_of(w)), 0);
  EXPECT_EQ(model.graph().outputs().at(7).constant()->reals()[1], w.constant()->reals()[15]);
}

TEST_F(ScalingTest, AConcatHasManyPartsOfUnknownSize) {
  Values parts;
  for (int i = 0; i < kCount; ++i) {
    parts.push_back(model.graph().add_input({DType::Float32, {model.dims.fresh()}}));
  }
  EXPECT_EQ(nodes_left({concat(g, parts, 0)}), 1);
}

}  // namespace
}  // namespace symport
