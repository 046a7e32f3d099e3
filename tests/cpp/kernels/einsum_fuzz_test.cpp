// The shape rule of Einsum parses the equation, which may come from the user's model.
#include <random>

#include "kernels/evaluate.h"
#include "tests/cpp/graph_fixture.h"

namespace symport {
namespace {

using Equations = GraphTest;

TEST_F(Equations, AreReadAsTheKernelReadsThemOrRefusedWhenMutated) {
  const Strings pieces{"", " ", ",", "->", "-", ">", ".", "...", "i", "j", "k", "Z", "\xff"};
  const Strings whole{"...ij,jk->...ik", "bij,jk", "i...,...k->k...i", "...ij,jj"};
  const Values operands{g.constant(Tensor::from_reals(DType::Float32, {2, 1, 3}, Reals(6))),
                        g.constant(Tensor::from_reals(DType::Float32, {3, 3}, Reals(9)))};
  std::mt19937 random(0);
  int compared = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string equation = whole[random() % whole.size()];
    for (int edit = 0; edit <= round % 2; ++edit) {
      const size_t at = random() % equation.size();
      const size_t count = random() % 3;
      equation.replace(at, count, pieces[random() % pieces.size()]);
    }
    try {
      const Value result = g.op("Einsum", operands, {{"equation", equation}});
      const std::optional<std::vector<Tensor>> computed = evaluate_constants(*result.producer());
      if (!computed) continue;
      ASSERT_EQ(to_string(result.type()), to_string(computed->front().type())) << equation;
      ++compared;
    } catch (const ExportError&) {
      continue;
    }
  }
  EXPECT_GT(compared, 100);
}

}  // namespace
}  // namespace symport
