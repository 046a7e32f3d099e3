#include "tests/cpp/optimize/optimize_fixture.h"

namespace symport {
namespace {

// A weight that counts how often it is read.
class CountedSource : public TensorSource {
 public:
  explicit CountedSource(Tensor tensor) : tensor_(std::move(tensor)) {}
  Bytes load() const override {
    ++reads;
    return tensor_.load();
  }

  mutable int reads = 0;

 private:
  Tensor tensor_;
};

class WeightsTest : public OptimizeTest {
 protected:
  Value linear(Value x, Value w) { return g.op("MatMul", {x, transpose(g, w, {1, 0})}); }

  Value batch_norm(Value x) {
    const Ints size{x.dim(1).constant_term()};
    return g.op("BatchNormalization", {x, weight("bn.weight", size), weight("bn.bias", size),
                                       weight("bn.mean", size), weight("bn.var", size)});
  }

  Value conv(Value x) { return g.op("Conv", {x, weight("w", {4, 2, 1, 1})}); }
};

TEST_F(WeightsTest, ADerivedWeightKeepsItsName) {
  EXPECT_EQ(optimized({linear(input({n, t, 4}), weight("0.weight", {5, 4}))}), R"(
%0: float32[n, t, 5] = MatMul(%a, %0.weight)
return %0)");
}

TEST_F(WeightsTest, ALargeWeightIsNotReadUntilItIsWritten) {
  compare_answers = false;
  const Tensor stored = *weight("", {100, 90}).constant();
  const auto source = std::make_shared<CountedSource>(stored);
  const Value w = model.constant({stored.dtype(), stored.sizes(), source}, "w");
  EXPECT_EQ(operators({linear(input({n, t, 90}), w)}), "MatMul");
  EXPECT_EQ(source->reads, 0);
  EXPECT_EQ(model.graph().first()->input(1).constant()->reals()[1], stored.reals()[90]);
}

TEST_F(WeightsTest, ALongRecipeIsReadInBoundedTime) {
  Value w = weight("w", {5000});
  for (int i = 0; i < 60; ++i) w = g.op("Div", {g.op("Add", {w, w}), number(2)});
  EXPECT_EQ(operators({g.op("Add", {input({5000}), w})}), "Add");
}

TEST_F(WeightsTest, ATiedWeightIsStoredOnce) {
  const Value w = weight("w", {10, 4});
  EXPECT_EQ(operators({linear(g.op("Gather", {w, input({n, t}, DType::Int64)}), w)}),
            "Gather Transpose MatMul");
  EXPECT_EQ(model.graph().first()->input(0), model.graph().last()->input(1));
}

TEST_F(WeightsTest, ThePartsOfAWeightAreFolded) {
  const Value w = weight("w", {8, 4});
  const Value x = input({n, t, 4});
  EXPECT_EQ(operators({linear(x, slice(g, w, 0, 0, 5)), linear(x, slice(g, w, 0, 5, 8))}),
            "MatMul MatMul");
}

TEST_F(WeightsTest, ALargeWeightIsSplitAsItIsWritten) {
  const Value w = weight("w", {4, 2000});
  const Values parts = g.op("Split", {w, g.integers({500, 1500})}, {{"axis", -1}}, Outputs{2});
  const Value x = input({n, 4});
  EXPECT_EQ(operators({g.op("MatMul", {x, parts[0]}), g.op("MatMul", {x, parts[1]})}),
            "MatMul MatMul");
}

TEST_F(WeightsTest, SmallConstantsAreNotBlownUp) {
  const Value range = iota(g, 1000);
  const Value table = g.op("Mul", {range, unsqueeze(g, range, {1})});
  compare_answers = false;
  EXPECT_EQ(operators({table, full(g, {100, 100}, 1, DType::Float32)}), "Mul ConstantOfShape");
}

TEST_F(WeightsTest, QuantizedWeightsStayQuantized) {
  const Value w = model.constant(Tensor::from_integers(DType::Int8, {2}, {1, 2}), "w");
  EXPECT_TRUE(stays({g.op("DequantizeLinear", {w, number(0.5)})}));
}

TEST_F(WeightsTest, EqualWeightsAreStoredOnce) {
  Reals numbers(200, 1);
  const auto make = [&](const char* name) {
    return model.constant(Tensor::from_reals(DType::Float32, {200}, numbers), name);
  };
  Values operands{input({200}), make("first"), make("second")};
  numbers[100] = 2;
  operands.push_back(make("third"));
  EXPECT_EQ(optimized({g.op("Sum", operands)}), R"(
%0: float32[200] = Sum(%a, %first, %first, %third)
return %0)");
}

TEST_F(WeightsTest, NothingTouchesWeightsOnRequest) {
  fold_weights = false;
  const Value w = weight("v", {5, 3});
  const Value x = batch_norm(conv(input({n, 2, 3, 3})));
  EXPECT_TRUE(stays({linear(x, w), linear(x, model.constant(*w.constant(), "same"))}));
}

TEST_F(WeightsTest, BatchNormGoesIntoConv) {
  EXPECT_EQ(optimized({batch_norm(conv(input({n, 2, 3, 3})))}), R"(
%0: float32[n, 4, 3, 3] = Conv(%a, %w, %bn.bias)
return %0)");
}

TEST_F(WeightsTest, BatchNormGoesIntoGemmAndConvTranspose) {
  const Value x = input({n, 3});
  const Value w = weight("w", {3, 3});
  const Value image = input({n, 2, 3, 3});
  EXPECT_EQ(operators({batch_norm(g.op("Gemm", {x, w, weight("b", {3})})),
                       batch_norm(g.op("Gemm", {x, weight("u", {3, 3})}, {{"transB", 1}})),
                       batch_norm(g.op("ConvTranspose", {image, weight("v", {2, 2, 2, 2})}))}),
            "Gemm Gemm ConvTranspose");
}

TEST_F(WeightsTest, BatchNormStaysAfterWhatIsShared) {
  const Value used_twice = conv(input({n, 2, 3, 3}));
  const Value first = batch_norm(used_twice);
  const Value w = weight("shared", {4, 4, 1, 1});
  const Value second = batch_norm(g.op("Conv", {first, w}));
  EXPECT_TRUE(stays({used_twice, g.op("Conv", {second, w})}));
}

TEST_F(WeightsTest, ScaleAndShiftGoIntoConv) {
  const Value scaled = g.op("Mul", {conv(input({n, 2, 3, 4})), weight("scale", {1, 4, 1, 1})});
  EXPECT_EQ(operators({g.op("Add", {weight("shift", {4, 1, 1}), scaled})}), "Conv");
}

TEST_F(WeightsTest, OnlyABiasOfZerosGoes) {
  const Value product = linear(input({n, t, 4}), weight("w", {2, 4}));
  const auto biased = [&](const Reals& bias) {
    return g.op("Add",
                {product, model.constant(Tensor::from_reals(DType::Float32, {2}, bias), "b")});
  };
  EXPECT_EQ(operators({biased({0, 0}), biased({0, 1})}), "MatMul Add");
}

TEST_F(WeightsTest, AScaleAlongAnotherAxisStays) {
  EXPECT_TRUE(stays({g.op("Mul", {conv(input({n, 2, 3, 4})), weight("scale", {4})})}));
}

}  // namespace
}  // namespace symport
