// Between the sorted row of each entry of a sparse matrix, and the entry at which each row starts.
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/writes.h"

namespace symport::tensor_ops {
namespace {

// For each number below `count`, how many of the marks do not exceed it. None exceeds `count`.
Expr marks_up_to(const Expr& marks, const Dim& count) {
  Builder& g = marks.builder();
  const Value zeros = filled(g, {count + 1}, 0, DType::Int64);
  const Value sums = scatter_elements(g, zeros, 0, marks, marks.filled(1), {Combine::Sum});
  return marks.with(sums).running_sum(0).narrow(0, 0, count);
}

Expr vector_argument(Builder& g, const Call& call, std::string_view name) {
  const Expr x = argument(g, call, name);
  if (x.rank() != 1) unsupported("the indices of a batch of sparse matrices");
  return x.to(DType::Int64);
}

DType index_type(const Call& call) { return call.flag("out_int32") ? DType::Int32 : DType::Int64; }

Operand compress(Builder& g, const Call& call) {
  return marks_up_to(vector_argument(g, call, "self") + 1, call.size("size") + 1)
      .to(index_type(call));
}

Operand decompress(Builder& g, const Call& call) {
  const Expr columns = vector_argument(g, call, "col_indices");
  const Expr rows = marks_up_to(vector_argument(g, call, "crow_indices"), columns.dim(0)) - 1;
  const Values both = call.flag("transpose") ? Values{columns, rows} : Values{rows, columns};
  return cast(g, stack(g, both, 0), index_type(call));
}

}  // namespace

void register_compressed_indices(Registry& registry) {
  add_all(registry, {"_convert_indices_from_coo_to_csr"}, compress);
  add_all(registry, {"_convert_indices_from_csr_to_coo"}, decompress);
}

}  // namespace symport::tensor_ops
