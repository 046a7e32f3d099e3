// Diagonals and triangles of matrices.
#include <algorithm>

#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"
#include "symbolics/aten/tensor/writes.h"

namespace symport::tensor_ops {
namespace {

// A diagonal of the matrices that two axes span.
struct Diagonal {
  Dim offset = 0;
  int64_t row_axis = 0;
  int64_t column_axis = 1;

  static Diagonal of(const Call& call, int64_t rank) {
    return {call.size("offset"), call.axis("dim1", rank), call.axis("dim2", rank)};
  }

  // The permutation that puts the matrices last.
  Ints order(int64_t rank) const {
    Ints axes = axes_first({row_axis, column_axis}, rank);
    std::rotate(axes.begin(), axes.begin() + 2, axes.end());
    return axes;
  }

  // Its places in one flattened matrix.
  Value offsets(Builder& g, const Dim& rows, const Dim& columns) const {
    const Dim row = max(-offset, 0);
    const Dim column = max(offset, 0);
    const Dim length = max(min(rows - row, columns - column), 0);
    return progression(g, row * columns + column, length, columns + 1);
  }

  Value read(Builder& g, Value x) const {
    const int64_t rank = x.rank();
    x = transpose(g, x, order(rank));
    const Value places = offsets(g, x.dim(-2), x.dim(-1));
    return g.op("Gather", {merge_axes(g, x, rank - 2, rank), places}, {{"axis", rank - 2}});
  }

  Value write(Builder& g, Value x, Value source) const {
    const int64_t rank = x.rank();
    x = transpose(g, x, order(rank));
    const Value places = offsets(g, x.dim(-2), x.dim(-1));
    if (source.rank() == 0) {
      source = filled(g, splice(x.shape(), rank - 2, rank, places.shape()), source);
    }
    const Value flat =
        scatter_slices(g, merge_axes(g, x, rank - 2, rank), rank - 2, places, source);
    return transpose(g, regroup(g, flat, x.shape()), inverse_permutation(order(rank)));
  }

  Value embed(Builder& g, Value source) const {
    const int64_t rank = source.rank() + 1;
    const Dim side = source.dim(-1) + max(offset, -offset);
    const Value zeros =
        full(g, splice(source.shape(), rank - 2, rank - 1, {side, side}), 0, source.dtype());
    const Value matrices = Diagonal{offset, rank - 2, rank - 1}.write(g, zeros, source);
    return transpose(g, matrices, inverse_permutation(order(rank)));
  }
};

Operand diagonal(Builder& g, const Call& call) {
  const Value self = call.to_tensor(call.at(0));
  return Diagonal::of(call, self.rank()).read(g, self);
}

Operand diagonal_scatter(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  return Diagonal::of(call, self.rank()).write(g, self, call.tensor("src"));
}

Operand diagonal_backward(Builder& g, const Call& call) {
  const Value gradient = call.tensor("grad_output");
  const Value zeros = full(g, call.sizes("input_sizes"), 0, gradient.dtype());
  return Diagonal::of(call, zeros.rank()).write(g, zeros, gradient);
}

Operand diag_embed(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  return Diagonal::of(call, self.rank() + 1).embed(g, self);
}

Operand diag(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const Diagonal chosen{call.size("diagonal")};
  return self.rank() == 1 ? chosen.embed(g, self) : chosen.read(g, self);
}

Operand diagflat(Builder& g, const Call& call) {
  return Diagonal{call.size("offset")}.embed(g, flatten(g, call.tensor("self")));
}

Operand trace(Builder& g, const Call& call) {
  const Value elements = Diagonal().read(g, call.tensor("self"));
  const DType dtype = is_floating(elements.dtype()) ? elements.dtype() : DType::Int64;
  return reduce(g, "ReduceSum", cast(g, elements, dtype), {0}, false);
}

Operand trace_backward(Builder& g, const Call& call) {
  const Value gradient = call.tensor("grad");
  return Diagonal().write(g, full(g, call.sizes("sizes"), 0, gradient.dtype()), gradient);
}

// With `wrap`, the diagonal of a tall matrix starts again after each square and one more row.
Operand fill_diagonal(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  Dim step = 0;
  for (int64_t axis = 0; axis < self.rank(); ++axis) step = step * self.dim(axis) + 1;
  const Dim count =
      call.flag("wrap") ? ceil_div(product(self.shape()), step) : min(self.dim(0), self.dim(1));
  const Value values = filled(g, {count}, call.tensor("fill_value", self.dtype()));
  return scatter_flat(g, self, progression(g, 0, count, step), values);
}

// Compares each element's column, less the offset, with its row.
Value compare_to_row(Builder& g, const char* op, const Dim& rows, const Dim& columns,
                     const Dim& offset) {
  return g.op(op, {progression(g, -offset, columns), unsqueeze(g, progression(g, 0, rows), {1})});
}

Operand eye(Builder& g, const Call& call) {
  const Dim rows = call.size("n");
  const Value ones = compare_to_row(g, "Equal", rows, call.has("m") ? call.size("m") : rows, 0);
  return cast(g, ones, dtype_or_float(call));
}

Symbolic triangle(bool upper) {
  return [upper](Builder& g, const Call& call) -> Operand {
    const Dim offset = call.size("diagonal");
    return g.op("Trilu", {call.tensor("self"), offset == 0 ? Value() : g.dim(offset)},
                {{"upper", upper}});
  };
}

Symbolic triangle_indices(const char* comparison) {
  return [comparison](Builder& g, const Call& call) -> Operand {
    const Dim rows = call.size("row");
    const Dim columns = call.size("col");
    const Dim offset = call.size("offset");
    Value places = true_places(g, compare_to_row(g, comparison, rows, columns, offset));
    if (const std::optional<Ints> known = constant_sizes({rows, columns, offset})) {
      const bool upper = std::string_view(comparison) == "GreaterOrEqual";
      int64_t count = 0;
      for (int64_t row = 0; row < known->at(0); ++row) {
        const int64_t left = std::clamp<int64_t>(row + known->at(2) + !upper, 0, known->at(1));
        count += upper ? known->at(1) - left : left;
      }
      places = g.with_shape(places, {2, count});
    }
    return cast(g, places, call.dtype("dtype").value_or(DType::Int64));
  };
}

}  // namespace

void register_diagonals(Registry& registry) {
  add_all(registry, {"diagonal", "diagonal_copy", "linalg_diagonal"}, diagonal);
  add_all(registry, {"diagonal_scatter"}, diagonal_scatter);
  add_all(registry, {"diagonal_backward"}, diagonal_backward);
  add_all(registry, {"diag_embed"}, diag_embed);
  add_all(registry, {"diag"}, diag);
  add_all(registry, {"diagflat"}, diagflat);
  add_all(registry, {"trace"}, trace);
  add_all(registry, {"trace_backward"}, trace_backward);
  add_all(registry, {"fill_diagonal"}, fill_diagonal);
  add_all(registry, {"eye"}, eye);
  add_all(registry, {"triu"}, triangle(true));
  add_all(registry, {"tril"}, triangle(false));
  add_all(registry, {"triu_indices"}, triangle_indices("GreaterOrEqual"));
  add_all(registry, {"tril_indices"}, triangle_indices("LessOrEqual"));
}

}  // namespace symport::tensor_ops
