#include <algorithm>

#include "tests/cpp/graph_fixture.h"

namespace symport {
namespace {

struct Row {
  std::string op;
  Values inputs;
  Attributes attributes;
  std::string expected;  // the outputs' types with "?" for a fresh size, or a part of the error
  size_t outputs = 1;
};

class ShapeRulesTest : public GraphTest {
 protected:
  Value indices(const Shape& shape) { return input(shape, DType::Int64); }
  Value mask(const Shape& shape) { return input(shape, DType::Bool); }
  Value reals(const Reals& values) {
    return g.constant(Tensor::from_reals(DType::Float32, {std::ssize(values)}, values));
  }

  std::string types_of(const Row& row) {
    std::string text;
    for (const Value value : g.op(row.op, row.inputs, row.attributes, Outputs{row.outputs})) {
      text += (text.empty() ? "" : " ") + to_string(value.type());
    }
    for (int id = model.dims.next_id(); id >= 0; --id) {
      const std::string name = "n" + std::to_string(id);
      for (size_t at; (at = text.find(name)) != std::string::npos;) {
        text.replace(at, name.size(), "?");
      }
    }
    return text;
  }

  void expect_types(const std::vector<Row>& rows) {
    for (const Row& row : rows) EXPECT_EQ(types_of(row), row.expected) << row.op;
  }

  void expect_errors(const std::vector<Row>& rows) {
    for (const Row& row : rows) {
      try {
        ADD_FAILURE() << row.op << " gave " << types_of(row);
      } catch (const ExportError& error) {
        EXPECT_PRED_FORMAT2(testing::IsSubstring, row.expected, error.what());
      }
    }
  }

  Value x = input({n, t, 6});
  Value image = input({n, 8, t, 10});
};

TEST_F(ShapeRulesTest, Elementwise) {
  expect_types({
      {"Add", {x, input({t, 1})}, {}, "float32[n, t, 6]"},
      {"Mul", {input({n}), input({t})}, {}, "float32[broadcast(n, t)]"},
      {"Less", {x, input({})}, {}, "bool[n, t, 6]"},
      {"Pow", {input({6}), indices({n, 1})}, {}, "float32[n, 6]"},
      {"Where", {mask({n, 1}), input({3}), input({})}, {}, "float32[n, 3]"},
      {"Clip", {x, {}, input({})}, {}, "float32[n, t, 6]"},
      {"Cast", {x}, {{"to", DType::Int32}}, "int32[n, t, 6]"},
      {"QuantizeLinear", {x, input({}), input({}, DType::Int8)}, {}, "int8[n, t, 6]"},
  });
}

TEST_F(ShapeRulesTest, Reductions) {
  expect_types({
      {"ReduceSum", {x, g.integers({-1, 0})}, {}, "float32[1, t, 1]"},
      {"ReduceMax", {x}, {{"keepdims", 0}}, "float32[]"},
      {"ReduceSum", {x}, {{"noop_with_empty_axes", 1}}, "float32[n, t, 6]"},
      {"ArgMax", {x}, {{"axis", 1}, {"keepdims", 0}}, "int64[n, 6]"},
      {"TopK",
       {x, g.dims({min(t, 3)})},
       {{"axis", 1}},
       "float32[n, min(3, t), 6] int64[n, min(3, t), 6]",
       2},
      {"Unique", {x}, {}, "float32[?] int64[?] int64[6*n*t]", 3},
      {"Compress", {x, mask({t})}, {{"axis", 1}}, "float32[n, ?, 6]"},
      {"NonZero", {x}, {}, "int64[3, ?]"},
  });
}

TEST_F(ShapeRulesTest, Layout) {
  expect_types({
      {"Reshape", {x, g.integers({0, -1, 2})}, {}, "float32[n, 3*t, 2]"},
      {"Reshape", {x, g.dims({t, n, 6})}, {{"allowzero", 1}}, "float32[t, n, 6]"},
      {"Reshape", {x, g.dims({t, n, 6})}, {}, "float32[?, ?, 6]"},
      {"Reshape", {x, g.dims(g.read_dims(indices({1})))}, {{"allowzero", 1}}, "float32[?]"},
      {"Flatten", {x}, {{"axis", -1}}, "float32[n*t, 6]"},
      {"Squeeze", {input({1, 4, 1})}, {}, "float32[4]"},
      {"Squeeze", {x}, {}, "float32[*]"},
      {"Unsqueeze", {x, g.integers({-1, 1})}, {}, "float32[n, 1, t, 6, 1]"},
      {"Transpose", {x}, {}, "float32[6, t, n]"},
      {"Expand", {input({t, 1}), g.dims({n, 1, 4})}, {}, "float32[n, t, 4]"},
      {"Expand", {input({t, 3}), indices({2})}, {}, "float32[?, 3]"},
      {"Tile", {x, g.dims({2, 1, n})}, {}, "float32[2*n, t, 6*n]"},
      {"Concat", {x, input({4, n, 6})}, {{"axis", 1}}, "float32[4, n + t, 6]"},
      {"Split", {input({7})}, {{"num_outputs", 3}}, "float32[3] float32[3] float32[1]", 3},
      {"Split", {x, g.integers({2, 4})}, {{"axis", 2}}, "float32[n, t, 2] float32[n, t, 4]", 2},
      {"Pad", {x, g.integers({1, 2}), {}, g.integers({-2})}, {}, "float32[n, t + 3, 6]"},
  });
}

TEST_F(ShapeRulesTest, IndexingAndCreation) {
  const Value row = input({t});
  const auto cut = [&](const Dim& start, const Dim& end, int64_t step, const char* expected) {
    return Row{
        "Slice", {row, g.dims({start}), g.dims({end}), {}, g.integers({step})}, {}, expected};
  };
  expect_types({
      cut(1, kToEnd, 1, "float32[max(0, t - 1)]"),
      cut(-2, kToEnd, 1, "float32[min(2, t)]"),
      cut(0, n, 1, "float32[min(n, t)]"),
      cut(0, kToEnd, 2, "float32[floor((t + 1)/2)]"),
      cut(-1, INT64_MIN, -1, "float32[t]"),
      cut(-n, kToEnd, 1, "float32[?]"),
      {"Gather", {x, indices({2, n})}, {{"axis", 1}}, "float32[n, 2, n, 6]"},
      {"GatherND", {x, indices({n, 5, 1})}, {{"batch_dims", 1}}, "float32[n, 5, 6]"},
      {"ScatterND", {x, indices({5, 2}), input({5, 6})}, {}, "float32[n, t, 6]"},
      {"Range", {g.dim(n), g.dim(n + t), g.integer(1)}, {}, "int64[t]"},
      {"Range", {g.dim(n), g.integer(0), g.integer(-2)}, {}, "int64[floor((n + 1)/2)]"},
      {"ConstantOfShape", {g.dims({n, 2})}, {}, "float32[n, 2]"},
      {"OneHot", {indices({n}), g.integer(5), reals({0, 1})}, {}, "float32[n, 5]"},
  });
}

// The length that the specification's steps give, counted one element at a time.
int64_t counted_length(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return 0;
  const int64_t last = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, last);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
  int64_t count = 0;
  for (int64_t i = start; step > 0 ? i < end : i > end; i += step) ++count;
  return count;
}

TEST_F(ShapeRulesTest, SliceLengthsHoldForEverySize) {
  const Value row = input({t});
  const Shape bounds{INT64_MIN, -3, -1, 0, 2, INT64_MAX, t, t - 1, t - 2, floor_div(t, 2), -t - 1};
  for (const Dim& start : bounds) {
    for (const Dim& end : bounds) {
      for (const int64_t step : {1, 2, -1, -3}) {
        const Dim length =
            g.op("Slice", {row, g.dims({start}), g.dims({end}), {}, g.integers({step})}).dim(0);
        for (int64_t size = 0; size < 7; ++size) {
          const Sizes sizes{{t.symbol()->id, size}};
          const int64_t expected =
              counted_length(size, *start.evaluate(sizes), *end.evaluate(sizes), step);
          ASSERT_EQ(length.evaluate(sizes).value_or(expected), expected)
              << to_string(Shape{start, end, step}) << " of " << size;
        }
      }
    }
  }
}

TEST_F(ShapeRulesTest, LinearAlgebra) {
  const auto equation = [](const char* text) { return Attributes{{"equation", text}}; };
  expect_types({
      {"MatMul", {x, input({2, 1, 6, 3})}, {}, "float32[2, n, t, 3]"},
      {"MatMul", {input({t}), x}, {}, "float32[n, 6]"},
      {"Gemm", {input({n, 6}), input({3, 6})}, {{"transB", 1}}, "float32[n, 3]"},
      {"Einsum", {x, input({6, 2})}, equation("...i, ij -> j..."), "float32[2, n, t]"},
      {"Einsum", {x, input({6, 2})}, equation("...zi,ia"), "float32[n, 2, t]"},
      {"DFT", {input({n, t, 1})}, {{"onesided", 1}}, "float32[n, floor(t/2) + 1, 2]"},
      {"STFT", {input({n, 20, 1}), g.integer(4), input({8})}, {}, "float32[n, 4, 5, 2]"},
  });
}

TEST_F(ShapeRulesTest, Images) {
  const Attributes halve{{"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}};
  Attributes ceil_pool = halve;
  ceil_pool.set({"kernel_shape", Ints{2, 2}});
  ceil_pool.set({"ceil_mode", 1});
  expect_types({
      {"Conv", {image, input({4, 8, 3, 3})}, halve, "float32[n, 4, floor((t + 1)/2), 5]"},
      {"ConvTranspose", {image, input({8, 4, 4, 4})}, halve, "float32[n, 4, 2*t, 20]"},
      {"MaxPool", {input({1, 1, 5, 4})}, ceil_pool, "float32[1, 1, 3, 3]"},
      {"GlobalAveragePool", {image}, {}, "float32[n, 8, 1, 1]"},
      {"DepthToSpace", {image}, {{"blocksize", 2}}, "float32[n, 2, 2*t, 20]"},
      {"Resize", {image, {}, reals({1, 1, 1.5, 0.7})}, {}, "float32[n, 8, t + floor(t/2), 7]"},
      {"Resize", {image, {}, reals({0.7})}, {{"axes", Ints{2}}}, "float32[n, 8, ?, 10]"},
      {"GridSample", {image, input({n, 3, 4, 2})}, {}, "float32[n, 8, 3, 4]"},
      {"Col2Im",
       {input({n, 8, 9}), g.integers({4, 4}), g.integers({2, 2})},
       {},
       "float32[n, 2, 4, 4]"},
  });
}

TEST_F(ShapeRulesTest, LayersAndSequences) {
  const Value list = g.op("SequenceConstruct", {x, input({n, 2, 6})});
  expect_types({
      {"LayerNormalization", {x, input({6})}, {}, "float32[n, t, 6] float32[n, t, 1]", 2},
      {"Attention", {image, input({n, 2, 5, 10}), input({n, 2, 5, 3})}, {}, "float32[n, 8, t, 3]"},
      {"SoftmaxCrossEntropyLoss", {x, indices({n, 6})}, {{"reduction", "none"}}, "float32[n, 6]"},
      {"GRU",
       {x, input({1, 12, 6}), input({1, 12, 4})},
       {},
       "float32[n, 1, t, 4] float32[1, t, 4]",
       2},
      {"SequenceAt", {list, g.integer(0)}, {}, "float32[n, ?, 6]"},
      {"ConcatFromSequence", {list}, {{"axis", 0}, {"new_axis", 1}}, "float32[?, n, ?, 6]"},
      {"SplitToSequence", {x}, {{"keepdims", 0}}, "sequence<float32[t, 6]>"},
  });
}

TEST_F(ShapeRulesTest, WrongOperandsAreRefused) {
  expect_errors({
      {"Add", {x, indices({6})}, {}, "Add(float32[n, t, 6], int64[6]): the operands must have one"},
      {"Add", {x, input({5})}, {}, "do not broadcast"},
      {"Sqrt", {indices({2})}, {}, "must be floating-point"},
      {"Where", {x, x, x}, {}, "must be bool"},
      {"Reshape", {input({7}), g.integers({2, -1})}, {}, "do not fit"},
      {"MatMul", {x, input({5, 2})}, {}, "the sizes 6 and 5 must be equal"},
      {"Concat", {x, input({n, t + 1, 6})}, {{"axis", 0}}, "must be equal"},
      {"Transpose", {x}, {{"perm", Ints{0, 0, 1}}}, "each axis once"},
      {"Gather", {x, x}, {}, "must be int32 or int64"},
  });
}

}  // namespace
}  // namespace symport
