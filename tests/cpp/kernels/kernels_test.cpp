// What ONNX's node tests leave out: control flow, sequences, randomness and bad input.
#include <ATen/ops/tensor.h>

#include "kernels/evaluate.h"
#include "kernels/interpreter.h"
#include "kernels/tensors.h"
#include "tests/cpp/graph_fixture.h"

namespace symport {
namespace {

class Kernels : public GraphTest {
 protected:
  Value floats(Ints sizes, const Reals& values) {
    return g.constant(Tensor::from_reals(DType::Float32, std::move(sizes), values));
  }

  Reals run(Value result, const AtenTensors& inputs = {}, const Observer& observer = {}) {
    model.graph().set_outputs({result});
    erase_dead_nodes(model.graph());
    return from_aten(interpret(model.graph(), inputs, observer).at(0)).reals();
  }

  double mean_of(Value x) { return run(g.op("ReduceMean", {cast(g, x, DType::Float32)})).at(0); }

  // Without a shape rule, which would find the fault first.
  std::string rejection(std::string op, const Values& inputs, Attributes attributes = {}) {
    try {
      run(g.typed_op(std::move(op), inputs, std::move(attributes), {Type::unknown()}).output());
    } catch (const KernelError& error) {
      return error.what();
    }
    return "accepted";
  }
};

TEST_F(Kernels, LoopCarriesScansAndStops) {
  const Value step = g.op("Neg", {input({})});
  const auto body = [&](Value, const Values& carried) -> Builder::Iteration {
    const Value next = g.op("Add", {carried[0], step});
    return {{next}, g.op("Less", {next, floats({}, {5})}), {next}};
  };
  const Values results = g.loop(g.integer(9), {}, {floats({}, {0})}, body);
  const Value all = concat(g, {results[1], unsqueeze(g, results[0], {0})}, 0);
  EXPECT_EQ(run(all, {at::tensor(-2.0F).squeeze()}), (Reals{2, 4, 6, 6}));
}

TEST_F(Kernels, LoopThatNeverRunsGivesItsInitialValues) {
  const auto body = [&](Value, const Values& carried) -> Builder::Iteration {
    return {{g.op("Neg", {carried[0]})}, {}, {carried[0]}};
  };
  const Values results = g.loop(g.integer(0), {}, {floats({2}, {1, 2})}, body);
  EXPECT_EQ(run(concat(g, {unsqueeze(g, results[0], {0}), results[1]}, 0)), (Reals{1, 2}));
}

TEST_F(Kernels, ValuesAreFreedAfterTheirLastUse) {
  const Value first = g.op("Neg", {input({1})});
  const Value last = g.op("Abs", {g.op("Exp", {first})});
  at::Tensor watched;
  size_t holders = 0;
  run(last, {at::tensor(1.0F)}, [&](Value value, at::Tensor& tensor) {
    if (value == first) watched = tensor;
    if (value == last) holders = watched.use_count();
  });
  EXPECT_EQ(holders, 1);
}

TEST_F(Kernels, ObserverMayReplaceATensor) {
  const Value inner = g.op("Abs", {input({1})});
  const auto replace = [&](Value value, at::Tensor& tensor) {
    if (value == inner) tensor = at::tensor(7.0F);
  };
  EXPECT_EQ(run(g.op("Neg", {inner}), {at::tensor(1.0F)}, replace), Reals{-7});
}

TEST_F(Kernels, Sequences) {
  Value items = g.op("SplitToSequence", {floats({5}, {1, 2, 3, 4, 5}), g.integer(2)});
  items = g.op("SequenceErase", {items, g.integer(1)});
  const Value other = g.op("SequenceConstruct", {floats({1}, {8}), floats({1}, {9})});
  items = g.op("SequenceInsert", {items, g.op("SequenceAt", {other, g.integer(-1)}), g.integer(0)});
  for (const Value counted : {other, g.op("SequenceEmpty", {})}) {
    const Value length = cast(g, g.op("SequenceLength", {counted}), DType::Float32);
    items = g.op("SequenceInsert", {items, unsqueeze(g, length, {0})});
  }
  EXPECT_EQ(run(g.op("ConcatFromSequence", {items}, {{"axis", 0}})), (Reals{9, 1, 2, 5, 2, 0}));
}

TEST_F(Kernels, RandomOperatorsHaveTheRightMean) {
  const Ints shape{4000};
  const auto like = [&](double value) { return full(g, to_shape(shape), value, DType::Float32); };
  const auto draw = [&](std::string op, const Values& inputs, Attributes attributes) {
    return mean_of(g.op(std::move(op), inputs, std::move(attributes)));
  };
  // Each bound is more than ten standard deviations.
  EXPECT_NEAR(draw("RandomNormal", {}, {{"shape", shape}, {"mean", 3.0}}), 3, 0.2);
  EXPECT_NEAR(draw("RandomNormalLike", {like(0)}, {{"mean", 3.0}}), 3, 0.2);
  EXPECT_NEAR(draw("RandomUniform", {}, {{"shape", shape}, {"high", 4.0}}), 2, 0.2);
  EXPECT_NEAR(draw("RandomUniformLike", {like(0)}, {{"low", -3.0}}), -1, 0.2);
  EXPECT_NEAR(draw("Bernoulli", {like(0.2)}, {}), 0.2, 0.1);
  EXPECT_NEAR(draw("Multinomial", {floats({1, 2}, {0, std::log(4)})}, {{"sample_size", 4000}}), 0.8,
              0.1);
  const Value training = g.scalar(1, DType::Bool);
  EXPECT_NEAR(mean_of(g.op("Dropout", {like(1), floats({}, {0.25}), training}, {}, Outputs{2})[1]),
              0.75, 0.1);
}

TEST_F(Kernels, MaxRoiPoolTakesTheGreatestOfEachBin) {
  const Value image = floats({1, 1, 2, 4}, {1, 2, 3, 4, 8, 7, 6, 5});
  const Value regions = floats({2, 5}, {0, 0, 0, 3, 1, 0, 2, 0, 3, 0});
  EXPECT_EQ(run(g.op("MaxRoiPool", {image, regions}, {{"pooled_shape", Ints{1, 2}}})),
            (Reals{8, 6, 3, 4}));
}

TEST_F(Kernels, MaxUnpoolCountsIndicesInTheOutputShape) {
  const Value indices = g.constant(Tensor::from_integers(DType::Int64, {1, 1, 2}, {1, 4}));
  const Values inputs{floats({1, 1, 2}, {7, 8}), indices, g.integers({1, 1, 5})};
  EXPECT_EQ(run(g.op("MaxUnpool", inputs, {{"kernel_shape", Ints{2}}})), (Reals{0, 7, 0, 0, 8}));
}

TEST_F(Kernels, TopKPutsTheLowerIndexFirst) {
  const Values top = g.op("TopK", {floats({4}, {1, 2, 1, 2}), g.integers({3})}, {}, Outputs{2});
  EXPECT_EQ(run(top[1]), (Reals{1, 3, 0}));
}

TEST_F(Kernels, RejectWhatARuntimeWould) {
  const Value x = floats({2}, {1, 2});
  EXPECT_EQ(rejection("Gather", {x, g.integer(2)}),
            "Gather cannot run: index 2 is out of range for an axis of size 2");
  EXPECT_EQ(
      rejection("Add", {x, g.integer(2)}),
      "Add cannot run: its inputs are float32[2] and int64[], and must have one element type");
  EXPECT_EQ(rejection("Squeeze", {x, g.integers({0})}),
            "Squeeze cannot run: axis 0 has size 2, not 1");
  EXPECT_EQ(rejection("Unheard", {x}), "Unheard cannot run: it has no reference kernel");
}

TEST_F(Kernels, DerivedWeightOutlivesItsNode) {
  Node& node = *g.op("Neg", {floats({2}, {1, 2})}).producer();
  const Tensor weight = derive(node).at(0);
  node.erase();
  EXPECT_EQ(weight.reals(), (Reals{-1, -2}));
}

TEST_F(Kernels, EvaluationDeclinesWhatAKernelRejects) {
  const Value quotient = g.op("Div", {g.integer(1, DType::Int32), g.integer(0, DType::Int32)});
  EXPECT_FALSE(evaluate_constants(*quotient.producer()));
  const Node& literal = g.typed_op("Constant", {}, {{"value_ints", Ints{3, 4}}}, {Type::unknown()});
  EXPECT_EQ(evaluate_constants(literal).value().at(0).integers(), (Ints{3, 4}));
}

}  // namespace
}  // namespace symport
