// Operators that pair the elements of one tensor with those of another.
#include <algorithm>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {
namespace {

Values grids(Builder& g, Values vectors, bool swap_first_two) {
  swap_first_two = swap_first_two && vectors.size() > 1;
  if (swap_first_two) std::swap(vectors[0], vectors[1]);
  Shape shape;
  for (const Value vector : vectors) shape.push_back(product(vector.shape()));
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Value line = align_at(g, flatten(g, vectors[axis]), axis, std::ssize(shape));
    vectors[axis] = expand(g, line, shape);
  }
  if (swap_first_two) std::swap(vectors[0], vectors[1]);
  return vectors;
}

Operand meshgrid(Builder& g, const Call& call) {
  return grids(g, call.tensors("tensors"), call.has("indexing") && call.text("indexing") == "xy");
}

Operand cartesian_prod(Builder& g, const Call& call) {
  const Values vectors = call.tensors("tensors");
  if (vectors.size() == 1) return vectors.front();
  return merge_axes(g, stack(g, grids(g, vectors, false), -1), 0, std::ssize(vectors));
}

Operand combinations(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const int64_t r = call.integer("r");
  if (r == 0) return full(g, {0}, 0, self.dtype());
  const Value places = iota(g, self.dim(0));
  const char* precedes = call.flag("with_replacement") ? "LessOrEqual" : "Less";
  const Value in_order = g.op(precedes, {unsqueeze(g, places, {1}), places});
  Value kept = full(g, self.shape(), 1, DType::Bool);
  for (int64_t axis = 1; axis < r; ++axis)
    kept = g.op("And", {unsqueeze(g, kept, {axis}), in_order});
  return g.op("Gather", {self, transpose(g, true_places(g, kept), {1, 0})});
}

Operand block_diag(Builder& g, const Call& call) {
  Values blocks = call.tensors("tensors");
  if (blocks.empty()) return full(g, {1, 0}, 0, call.default_float());
  DType dtype = DType::Undefined;
  Dim columns = 0;
  for (Value& block : blocks) {
    block = raise_rank(g, block, 2);
    dtype = promote_types(dtype, block.dtype());
    columns = columns + block.dim(1);
  }
  Dim before = 0;
  for (Value& block : blocks) {
    const Dim after = columns - before - block.dim(1);
    const auto zeros = [&](const Dim& width) { return full(g, {block.dim(0), width}, 0, dtype); };
    Values row{cast(g, block, dtype)};
    if (before != 0) row.insert(row.begin(), zeros(before));
    if (after != 0) row.push_back(zeros(after));
    before = before + block.dim(1);
    block = concat(g, row, 1);
  }
  return concat(g, blocks, 0);
}

// Integers are multiplied out, since Pow goes through doubles and would round them.
Operand vander(Builder& g, const Call& call) {
  Value x = call.tensor("x");
  if (x.rank() == 0) x = unsqueeze(g, x, {0});
  if (!is_floating(x.dtype())) x = cast(g, x, DType::Int64);
  const Dim count = call.has("N") ? call.size("N") : x.dim(-1);
  const bool increasing = !call.has("increasing") || call.flag("increasing");
  const Value exponents = progression(g, increasing ? 0 : count - 1, count, increasing ? 1 : -1);
  const Value column = unsqueeze(g, x, {x.rank()});
  if (is_floating(x.dtype())) return g.op("Pow", {column, cast(g, exponents, x.dtype())});
  const Value ones = full(g, with_size(column.shape(), x.rank(), count), 1, x.dtype());
  const auto raise = [&](Value index, const Values& powers) -> Builder::Iteration {
    const Value factor =
        g.op("Where", {g.op("Less", {index, exponents}), column, scalar_like(g, 1, x)});
    return {{g.op("Mul", {powers.front(), factor})}};
  };
  return g.loop(g.dim(count), {}, {ones}, raise).front();
}

}  // namespace

void register_products(Registry& registry) {
  add_all(registry, {"meshgrid"}, meshgrid);
  add_all(registry, {"cartesian_prod"}, cartesian_prod);
  add_all(registry, {"combinations"}, combinations);
  add_all(registry, {"block_diag"}, block_diag);
  add_all(registry, {"vander", "linalg_vander"}, vander);
}

}  // namespace symport::tensor_ops
