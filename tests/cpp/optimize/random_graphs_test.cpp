// Rules meet each other in ways that no list of cases foresees.
#include <algorithm>

#include "tests/cpp/optimize/optimize_fixture.h"

namespace symport {
namespace {

class RandomGraphTest : public OptimizeTest, public testing::WithParamInterface<int> {
 protected:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Value permuted(Value x) {
    Ints axes = all_axes(x.rank());
    std::ranges::shuffle(axes, random_);
    return transpose(g, x, axes);
  }

  Value regrouped(Value x) {
    Shape shape = x.shape();
    std::ranges::shuffle(shape, random_);
    if (shape.size() > 1 && below(2) == 0) {
      shape.front() = shape.front() * shape.back();
      shape.pop_back();
    }
    return reshape(g, x, shape);
  }

  Value step(Value x) {
    const int64_t axis = below(x.rank());
    switch (below(14)) {
      case 0:
        return permuted(x);
      case 1:
        return regrouped(x);
      case 2:
        return x.rank() > 4 ? regrouped(x) : unsqueeze(g, x, {below(x.rank() + 1)});
      case 3: {
        Shape shape = x.shape();
        std::ranges::replace(shape, Dim(1), below(2) == 0 ? t : 2);
        return expand(g, x, shape);
      }
      case 4:
        return slice(g, x, axis, below(2), below(2) == 0 ? kToEnd : -1, 1 + below(2));
      case 5: {
        const Value front = slice(g, x, axis, 0, 1);
        const Value back = slice(g, x, axis, 1, kToEnd);
        return concat(g, below(2) == 0 ? Values{front, back} : Values{back, front}, axis);
      }
      case 6:
        return g.op("Mul", {x, number(static_cast<double>(below(3)))});
      case 7:
        return g.op(below(2) == 0 ? "Neg" : "Relu", {x});
      case 8:
        return cast(g, cast(g, x, below(2) == 0 ? DType::Float64 : DType::Int32), DType::Float32);
      case 9:
        return g.op("Flatten", {x}, {{"axis", axis - x.rank()}});
      case 10: {
        const Value pads = g.integers({below(2), below(2)});
        return g.op("Pad", {x, pads, {}, g.integers({axis - x.rank()})});
      }
      case 11: {
        const Value is_small = g.op("Less", {x, full(g, x.shape(), 2, DType::Float32)});
        return g.op("Where", {g.op("Not", {is_small}), x, full(g, x.shape(), 1, DType::Float32)});
      }
      case 12: {
        const Value from_end = g.integers({axis - x.rank()});
        const Value end = g.dims({below(2) == 0 ? n : x.dim(axis)});
        return g.op("Slice", {x, g.integers({below(4) - 2}), end, from_end});
      }
      default:
        return g.op("Add", {x, expand(g, reduce(g, "ReduceSum", x, {axis}, true), x.shape())});
    }
  }

 private:
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};

TEST_P(RandomGraphTest, KeepsItsAnswersAndSettles) {
  const Values starts{input({n, t, 4}), input({2, 1, n}), weight("w", {3, 1, 2})};
  Values results;
  for (int chain = 0; chain < 8; ++chain) {
    Value x = starts[below(3)];
    for (int i = 0; i < 7; ++i) x = step(x);
    results.push_back(x);
  }
  optimized(results);
  EXPECT_TRUE(stays(Values(model.graph().outputs())));
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomGraphTest, testing::Range(0, 40));

}  // namespace
}  // namespace symport
