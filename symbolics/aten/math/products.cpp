// Products of matrices and vectors.

#include <algorithm>

#include "symbolics/aten/math/elementwise.h"
#include "symbolics/aten/math/families.h"
#include "symbolics/aten/math/reduction.h"

namespace symport::math {
namespace {

Expr outer(Expr a, Expr b) { return a.unsqueeze({1}) * b; }

Expr summed_batches(Expr a, Expr b) {
  return sum(matmul(a.widened(), b.widened()), {{0}}).to(a.dtype());
}

Operand matrix_product(Builder& g, const Call& call) {
  const DType dtype = call.dtype("out_dtype").value_or(common_type(call, 2));
  return matmul(as_expr(g, call.at(0), dtype), as_expr(g, call.at(1), dtype));
}

Operand integer_product(Builder& g, const Call& call) {
  return matmul(as_expr(g, call.at(0), DType::Int32), as_expr(g, call.at(1), DType::Int32));
}

Operand chain_product(Builder& g, const Call& call) {
  const Values matrices = call.tensors(call.has("matrices") ? "matrices" : "tensors");
  Expr result(g, matrices.at(0));
  for (size_t i = 1; i < matrices.size(); ++i) result = matmul(result, Expr(g, matrices[i]));
  return result;
}

// beta * self + alpha * product. A beta of zero hides even the NaNs of self.
Symbolic added_to_self(BinaryFormula multiply) {
  return [multiply](Builder& g, const Call& call) -> Operand {
    const DType dtype = call.dtype("out_dtype").value_or(common_type(call, 3));
    const Expr a = as_expr(g, call.at(1), dtype);
    const Expr result = scaled(multiply(a, as_expr(g, call.at(2), dtype)), call, "alpha");
    if (call["beta"].constant() == 0) return result;
    return result + scaled(as_expr(g, call.at(0), dtype), call, "beta");
  };
}

// Gemm's own factors are float32, and ONNX Runtime drops beta when the inner size is 0.
Operand addmm(Builder& g, const Call& call) {
  const Expr self = argument(g, call, "self");
  if (!is_floating(self.dtype()) || call.has("out_dtype") || call["alpha"].constant() != 1 ||
      call["beta"].constant() == 0) {
    return added_to_self(matmul)(g, call);
  }
  return g.op("Gemm", {call.tensor("mat1"), call.tensor("mat2"), scaled(self, call, "beta")});
}

Operand linear(Builder& g, const Call& call) {
  const Expr input = argument(g, call, "input");
  const Expr weight = argument(g, call, "weight");
  const Value bias = call.optional_tensor("bias");
  if (input.rank() == 2 && weight.rank() == 2 && is_floating(input.dtype())) {
    return g.op("Gemm", {input, weight, bias}, {{"transB", 1}});
  }
  const Expr result = matmul(input, weight.move_axis(0, -1));
  return bias ? result + bias : result;
}

// Each run of rows, up to its end, times its own matrix. The rows that are left over give zeros.
Expr product_by_runs(Expr rows, Expr matrices, Expr ends) {
  Builder& g = rows.builder();
  const auto body = [&](Value index, const Values& carried) -> Builder::Iteration {
    const Expr done(g, carried[0]);
    const Value end = ends.gather(0, index).unsqueeze({0});
    const Expr run(g, g.op("Slice", {rows, g.dims({done.dim(0)}), end, g.integers({0})}));
    return {{join({done, matmul(run, matrices.gather(0, index))}, 0)}};
  };
  const Dim& width = matrices.dim(2);
  const auto zeros = [&](const Dim& count) { return full(g, {count, width}, 0, rows.dtype()); };
  const Value done = g.loop(g.dim(matrices.dim(0)), {}, {zeros(0)}, body).front();
  const Value all = concat(g, {done, zeros(rows.dim(0) - done.dim(0))}, 0);
  return rows.with(g.with_shape(all, {rows.dim(0), width}));
}

Operand grouped_product(Builder& g, const Call& call) {
  if (call.has("bias")) unsupported("the argument 'bias'");
  const Expr a = argument(g, call, "self");
  const Expr b = argument(g, call, "mat2");
  if (!call.has("offs")) return matmul(a, b);
  const Expr ends(g, call.tensor("offs", DType::Int64));
  if (b.rank() == 3) return product_by_runs(a, b, ends);
  if (a.rank() == 2) unsupported("groups along the inner axis of two matrices");
  return product_by_runs(b.move_axis(0, 1), a.move_axis(1, 2), ends).move_axis(0, 1);
}

Operand vecdot(Builder& g, const Call& call) {
  const Expr x = argument(g, call, "x");
  const Expr products = x.widened() * argument(g, call, "y").widened();
  return sum(products, Reduction::of(call, products)).to(x.dtype());
}

Expr kron(Expr a, Expr b) {
  Shape left;
  Shape right;
  Shape result;
  for (int64_t back = std::max(a.rank(), b.rank()); back > 0; --back) {
    const Dim outer_size = back <= a.rank() ? a.dim(-back) : 1;
    const Dim inner_size = back <= b.rank() ? b.dim(-back) : 1;
    left.insert(left.end(), {outer_size, 1});
    right.insert(right.end(), {1, inner_size});
    result.push_back(outer_size * inner_size);
  }
  return (a.reshape(left) * b.reshape(right)).reshape(result);
}

int64_t first_axis_of_three(const Call& call, Expr x) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (call.decide_equal(x.dim(axis), 3)) return axis;
  }
  unsupported("no axis has size 3");
}

Operand cross(Builder& g, const Call& call) {
  const Expr a = argument(g, call, "self");
  const Expr b = argument(g, call, "other");
  const int64_t axis = call.has("dim") ? call.axis("dim", a) : first_axis_of_three(call, a);
  const Value next = g.integers({1, 2, 0});
  const Value previous = g.integers({2, 0, 1});
  return a.gather(axis, next) * b.gather(axis, previous) -
         a.gather(axis, previous) * b.gather(axis, next);
}

}  // namespace

void register_products(Registry& registry) {
  add_all(registry, {"matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "vdot"}, matrix_product);
  add_all(registry, {"_int_mm"}, integer_product);
  add_all(registry, {"chain_matmul", "linalg_multi_dot"}, chain_product);
  add_all(registry, {"_grouped_mm"}, grouped_product);
  add_all(registry, {"linear"}, linear);
  add_all(registry, {"addmm"}, addmm);
  add_all(registry, {"addmv", "baddbmm"}, added_to_self(matmul));
  add_all(registry, {"addbmm"}, added_to_self(summed_batches));
  add_all(registry, {"addr"}, added_to_self(outer));
  add_all(registry, {"outer", "ger"}, in_common_type(outer));
  add_all(registry, {"linalg_vecdot"}, vecdot);
  add_all(registry, {"kron"}, in_common_type(kron));
  add_all(registry, {"cross", "linalg_cross"}, cross);
}

}  // namespace symport::math
