// Matrix products, and the ways in which ONNX Runtime mishandles them.
#include <algorithm>

#include "passes/onnx/legalize/compositions.h"

namespace symport::legal {
namespace {

Values gemm(const Site& s) {
  const auto operand = [&](size_t input, std::string_view flag) {
    return s.flag(flag) ? s[input].transposed() : s[input];
  };
  const Expr y =
      scaled(matmul(operand(0, "transA"), operand(1, "transB")), s.attributes.real("alpha", 1));
  return {s.has(2) ? y + scaled(s[2], s.attributes.real("beta", 1)) : y};
}

Shape batch_of(Value x) { return sizes_between(x, 0, x.rank() - 2); }

// Whether the sums may have no terms while the result has elements. ONNX Runtime then zeroes only
// the first matrix of a batch, or the first element of a vector.
bool may_sum_nothing(const Site& s) {
  const Dim& terms = s[1].dim(s[1].rank() == 1 ? 0 : -2);
  return s.may_be_zero(terms) && std::ranges::count(s.node.output().shape(), terms) == 0;
}

// With a vector on the right, it also refuses a left side without rows, and gives wrong values once
// it has fused a Transpose of the left side, which its optimizer may have moved there.
bool has_awkward_vector(const Site& s) { return s[1].rank() == 1 && s[0].rank() > 1; }

bool may_broadcast_to_nothing(const Site& s) {
  return batch_of(s[0]) != batch_of(s[1]) &&
         s.may_be_empty(broadcast(batch_of(s[0]), batch_of(s[1])));
}

// ONNX Runtime fuses the Transpose, also past a scale or a cast, and then divides by the size of
// the axis that was the first. The process dies.
bool may_move_an_empty_first_axis(Value x) {
  const Node* node = x.producer();
  while (node && (node->is("Mul") || node->is("Div") || node->is("Cast"))) {
    node = node->input(node->input(0).constant() && !node->is("Cast") ? 1 : 0).producer();
  }
  return node && node->is("Transpose") && node->input(0).type().has_shape &&
         node->attributes.integers("perm", {0}).front() == 1 &&
         !provably_less(0, node->input(0).dim(0));
}

bool is_awkward_product(const Site& s) {
  if (!s[0].type().has_shape || !s[1].type().has_shape) return false;
  if (s[1].rank() <= 2) return has_awkward_vector(s);
  return may_sum_nothing(s) || may_broadcast_to_nothing(s) ||
         std::ranges::any_of(s.node.inputs(), may_move_an_empty_first_axis);
}

// Mends one of these. The next sweep sees to the others.
Values matrix_product(const Site& s) {
  if (!is_awkward_product(s)) return {};
  if (s[1].rank() == 1) return {matmul(s[0], s[1].trailing(1)).squeeze({s[0].rank() - 1})};
  if (s[0].rank() == 1) return {matmul(s[0].unsqueeze({0}), s[1]).squeeze({s[1].rank() - 2})};
  if (may_sum_nothing(s)) {
    const Dim extra = max(s[1].dim(-2), 1) - s[1].dim(-2);
    return {matmul(s[0].padded(-1, 0, extra), s[1].padded(-2, 0, extra))};
  }
  if (may_broadcast_to_nothing(s)) {
    const Shape batch = broadcast(batch_of(s[0]), batch_of(s[1]));
    const auto spread = [&](const Expr& x) { return x.expand(joined(batch, last_sizes(x, 2))); };
    return {matmul(spread(s[0]), spread(s[1]))};
  }
  Values inputs = s.node.inputs();
  for (Value& x : inputs) {
    // This changes nothing, but keeps the two nodes apart.
    if (may_move_an_empty_first_axis(x))
      x = s.g.op("Reshape", {x, s.g.dims(x.shape())}, {{"allowzero", 1}});
  }
  return s.again(inputs);
}

}  // namespace

void add_products(Compositions& all) {
  all["Gemm"] = {gemm};
  all["MatMul"] = {matrix_product, is_awkward_product};
}

}  // namespace symport::legal
