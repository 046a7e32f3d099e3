#include <cmath>
#include <numbers>

#include "tests/cpp/optimize/optimize_fixture.h"

namespace symport {
namespace {

class ArithmeticTest : public OptimizeTest {
 protected:
  Value add(Value a, Value b) { return g.op("Add", {a, b}); }
  Value mul(Value a, Value b) { return g.op("Mul", {a, b}); }
  Value cast_via(DType from, DType between, DType to) {
    return cast(g, cast(g, input({n}, from), between), to);
  }

  Value tanh_gelu(Value x, double cubic) {
    const Value inner = add(x, mul(number(cubic), g.op("Pow", {x, number(3)})));
    const Value curve = g.op("Tanh", {mul(number(std::sqrt(2 / std::numbers::pi)), inner)});
    return mul(mul(number(0.5), x), add(number(1), curve));
  }

  Value mean(Value x, int64_t axis) { return reduce(g, "ReduceMean", x, {axis}, true); }
  Value rms_norm(Value x, int64_t axis = -1) {
    const Value root = g.op("Sqrt", {add(mean(g.op("Pow", {x, number(2)}), axis), number(1e-3))});
    return mul(weight("scale", {4}), mul(x, g.op("Reciprocal", {root})));
  }
};

TEST_F(ArithmeticTest, ExactCastsCancel) {
  EXPECT_EQ(optimized({cast_via(DType::Float16, DType::Float32, DType::Float16),
                       cast_via(DType::Bool, DType::Int64, DType::Float32)}),
            R"(
%0: float32[n] = Cast(%b) {to=1}
return %a, %0)");
}

TEST_F(ArithmeticTest, CastsThatRoundOrWrapStay) {
  EXPECT_TRUE(stays({cast_via(DType::Float32, DType::Float16, DType::Float32),
                     cast_via(DType::Float16, DType::BFloat16, DType::Float32),
                     cast_via(DType::Int32, DType::Float32, DType::Int32),
                     cast_via(DType::Int8, DType::UInt8, DType::Int32),
                     cast_via(DType::Int16, DType::Float32, DType::Int8),
                     cast_via(DType::UInt8, DType::Bool, DType::UInt8)}));
}

TEST_F(ArithmeticTest, NeutralOperandsGo) {
  Value x = g.op("Sub", {g.op("Div", {mul(number(1), input({n})), number(1)}), number(0)});
  x = g.op("Neg", {g.op("Neg", {x})});
  const Value mask = g.op("And", {g.scalar(1, DType::Bool), input({n}, DType::Bool)});
  EXPECT_EQ(optimized({x, mask, add(input({n}, DType::Int64), g.integer(0))}),
            "\nreturn %a, %b, %c");
}

TEST_F(ArithmeticTest, OperandsThatOnlySeemNeutralStay) {
  const Value x = input({n});
  const Value column = g.constant(Tensor::from_reals(DType::Float32, {2, 1}, {1, 1}));
  const Value learned = model.constant(*number(1).constant(), "gain");
  EXPECT_TRUE(stays({add(x, number(0)), g.op("Sub", {number(0), x}), g.op("Div", {number(1), x}),
                     mul(x, column), mul(x, learned), g.op("Exp", {g.op("Exp", {x})})}));
}

TEST_F(ArithmeticTest, WhereIsSimplified) {
  const Value x = g.op("Relu", {g.op("Relu", {input({n})})});
  const Value y = g.op("Where", {g.scalar(0, DType::Bool), x, input({n})});
  EXPECT_EQ(optimized({g.op("Where", {g.op("Not", {input({n}, DType::Bool)}), x, y})}), R"(
%0: float32[n] = Relu(%a)
%1: float32[n] = Where(%c, %b, %0)
return %1)");
}

TEST_F(ArithmeticTest, AskingWhatWasChosenGivesTheCondition) {
  const Value chosen = g.op("Where", {input({n}, DType::Bool), number(0), number(-2)});
  EXPECT_EQ(optimized({g.op("Equal", {chosen, number(-2)})}), R"(
%0: bool[n] = Not(%a)
return %0)");
}

TEST_F(ArithmeticTest, AskingForANumberThatIsNeverChosenStays) {
  const Value chosen = g.op("Where", {input({n}, DType::Bool), number(0), number(-2)});
  EXPECT_TRUE(stays({g.op("Equal", {chosen, number(1)})}));
}

TEST_F(ArithmeticTest, ARepeatedColumnTimesARowIsNotRepeated) {
  const Value row = input({n, 1, 5});
  const Value column = expand(g, weight("w", {1, 3, 1}), {n, 3, 1});
  EXPECT_EQ(optimized({g.op("MatMul", {column, row})}), R"(
%0: float32[n, 3, 5] = Mul(%w, %a)
return %0)");
}

TEST_F(ArithmeticTest, AWhereThatBroadcastsStays) {
  EXPECT_TRUE(stays({g.op("Where", {g.scalar(1, DType::Bool), number(2), input({n})})}));
}

TEST_F(ArithmeticTest, ZeroPaddingGoesIntoConv) {
  const Value padded = g.op("Pad", {input({n, 2, 4}), g.integers({0, 0, 1, 0, 0, 2})});
  EXPECT_EQ(optimized({g.op("Conv", {padded, weight("w", {1, 2, 3})}, {{"pads", Ints{1, 1}}})}), R"(
%0: float32[n, 1, 7] = Conv(%a, %w) {pads=[2, 3]}
return %0)");
}

TEST_F(ArithmeticTest, OtherPaddingStays) {
  const Value x = input({n, 2, 4});
  const Value w = weight("w", {1, 2, 3});
  const Value ones = g.op("Pad", {x, g.integers({0, 0, 1, 0, 0, 1}), number(1)});
  const Value longer_batch = g.op("Pad", {x, g.integers({1, 0, 1, 0, 0, 1})});
  EXPECT_TRUE(stays({g.op("Conv", {ones, w}), g.op("Conv", {longer_batch, w})}));
}

TEST_F(ArithmeticTest, ALinearLayerIsGemmForMatricesAndMatMulOtherwise) {
  const Value bias = weight("b", {2});
  const Value matrix = add(g.op("MatMul", {input({n, 3}), weight("v", {3, 2})}), bias);
  const Value rows = reshape(g, input({n, t, 3}), {n * t, 3});
  const Value batched = reshape(g, g.op("Gemm", {rows, weight("w", {3, 2}), bias}), {n, t, 2});
  EXPECT_EQ(operators({matrix, batched}), "Gemm MatMul Add");
}

TEST_F(ArithmeticTest, OtherProductsStay) {
  const Value w = weight("w", {3, 2});
  const Value sum = add(g.op("MatMul", {input({n, 3}), w}), input({n, 1}));
  const Value rows = g.op("Reshape", {input({2, 6}), g.integers({4, 3})});
  EXPECT_TRUE(stays({sum, g.op("Reshape", {g.op("Gemm", {rows, w}), g.integers({2, 4})})}));
}

TEST_F(ArithmeticTest, BothFormsOfGeluAreRecognized) {
  const Value x = input({n, 4});
  const Value erf = g.op("Erf", {g.op("Div", {x, number(std::numbers::sqrt2)})});
  EXPECT_EQ(optimized({tanh_gelu(x, 0.044715), mul(mul(x, add(erf, number(1))), number(0.5))}), R"(
%0: float32[n, 4] = Gelu(%a) {approximate=tanh}
%1: float32[n, 4] = Gelu(%a)
return %0, %1)");
}

TEST_F(ArithmeticTest, AnotherCurveIsNotGelu) {
  EXPECT_TRUE(stays({tanh_gelu(input({n}), 0.045)}));
}

TEST_F(ArithmeticTest, GeluNeedsItsOpset) {
  opset = 19;
  EXPECT_TRUE(stays({tanh_gelu(input({n}), 0.044715)}));
}

TEST_F(ArithmeticTest, RmsNormHasTheFormThatRuntimesFuse) {
  EXPECT_EQ(operators({rms_norm(input({n, 4}))}), "Pow ReduceMean Add Sqrt Div Mul");
}

TEST_F(ArithmeticTest, RmsNormIsOneNodeWhereTheOpsetHasIt) {
  opset = 23;
  EXPECT_EQ(operators({rms_norm(input({n, 4})), rms_norm(input({3, 4}), 0)}),
            "RMSNormalization Pow ReduceMean Add Sqrt Div Mul");
}

TEST_F(ArithmeticTest, LayerNormIsRecognized) {
  const Value x = input({n, 4});
  const Value centered = g.op("Sub", {x, mean(x, 1)});
  EXPECT_EQ(operators({add(rms_norm(centered), weight("shift", {4}))}), "LayerNormalization");
}

TEST_F(ArithmeticTest, AnotherMeanIsNotLayerNorm) {
  const Value x = input({3, 4});
  EXPECT_EQ(operators({rms_norm(g.op("Sub", {x, mean(x, 0)}))}),
            "ReduceMean Sub Pow ReduceMean Add Sqrt Div Mul");
}

}  // namespace
}  // namespace symport
