// What a program asks of a tensor, and conversions that keep its elements.
#include "symbolics/aten/tensor/families.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {
namespace {

Operand size(Builder& /*g*/, const Call& call) {
  const Shape shape = shape_of(call.at(0));
  if (!call.has("dim")) return Operand::sizes(shape);
  return shape[normalize_axis(call.integer("dim"), std::ssize(shape))];
}

Operand numel(Builder& /*g*/, const Call& call) { return product(shape_of(call.at(0))); }

Operand rank(Builder& /*g*/, const Call& call) { return Dim(std::ssize(shape_of(call.at(0)))); }

Operand shape_as_tensor(Builder& g, const Call& call) { return g.dims(shape_of(call.at(0))); }

Operand item(Builder& g, const Call& call) {
  if (call.at(0).is_number()) return call.at(0);
  const Value self = call.tensor("self");
  if (is_integer(self.dtype())) return call.to_dim(regroup(g, self, {}));
  const DType dtype = self.dtype() == DType::Bool ? DType::Bool : DType::Float64;
  return Operand::number(cast(g, regroup(g, self, {}), dtype));
}

Operand is_nonzero(Builder& g, const Call& call) {
  return Operand::number(regroup(g, call.tensor("self", DType::Bool), {}));
}

Symbolic dtype_test(bool (*test)(DType)) {
  return [test](Builder&, const Call& call) {
    return Operand::boolean(test(dtype_of(call, call.at(0))));
  };
}

bool is_signed(DType dtype) { return dtype != DType::Bool && !is_unsigned(dtype); }

Operand dtype(Builder& /*g*/, const Call& call) {
  return Dim(scalar_type_of(dtype_of(call, call.at(0))));
}

Symbolic always(Operand answer) {
  return [answer](Builder&, const Call&) { return answer; };
}

Operand identity(Builder& /*g*/, const Call& call) { return call.at(0); }

Operand convert(Builder& g, const Call& call) {
  const std::optional<DType> dtype =
      call.has("other") ? dtype_of(call, call["other"]) : call.dtype("dtype");
  if (call.has("layout") && call.integer("layout") != 0) unsupported("a sparse layout");
  return dtype ? to_tensor(g, call.at(0), *dtype) : call.at(0);
}

// Between integers of one width, a cast keeps the bits.
Operand view_as_dtype(Builder& g, const Call& call) {
  const Value self = call.tensor("self");
  const DType dtype = *call.dtype("dtype");
  if (dtype == self.dtype()) return self;
  if (is_floating(self.dtype()) || size_of(dtype) != size_of(self.dtype()) ||
      !(is_integer(dtype) || dtype == DType::Bool)) {
    unsupported("viewing the bits of {} as {}", name_of(self.dtype()), name_of(dtype));
  }
  return cast(g, self, dtype);
}

}  // namespace

void register_queries(Registry& registry) {
  add_all(registry, {"size", "sym_size"}, size);
  add_all(registry, {"numel", "sym_numel"}, numel);
  add_all(registry, {"dim"}, rank);
  add_all(registry, {"_shape_as_tensor"}, shape_as_tensor);
  add_all(registry, {"item", "_local_scalar_dense"}, item);
  add_all(registry, {"is_nonzero"}, is_nonzero);
  add_all(registry, {"is_floating_point"}, dtype_test(is_floating));
  add_all(registry, {"is_complex"}, dtype_test(is_complex));
  add_all(registry, {"is_signed"}, dtype_test(is_signed));
  registry.add("prim::dtype", dtype);
  registry.add("prim::shape", size);
  registry.add("prim::data", identity);

  // A file holds dense tensors, and has no devices.
  registry.add("prim::device", always(Operand::text("cpu")));
  registry.add("prim::type", identity);
  registry.add("prim::layout", always(Dim(0)));
  registry.add("prim::is_cpu", always(Operand::boolean(true)));
  for (const char* name : {"is_cuda", "is_sparse", "is_nested", "is_mkldnn", "is_meta"}) {
    registry.add(fmt::format("prim::{}", name), always(Operand::boolean(false)));
  }

  add_all(registry,
          {"clone", "_lazy_clone", "contiguous", "detach", "detach_copy", "alias", "alias_copy",
           "lift", "lift_fresh", "lift_fresh_copy", "resolve_conj", "resolve_neg", "cpu", "cuda",
           "pin_memory", "data", "requires_grad", "to_dense"},
          identity);
  add_all(registry, {"to", "_to_copy", "type_as"}, convert);
  add_all(registry, {"view.dtype", "view_copy.dtype"}, view_as_dtype);
}

}  // namespace symport::tensor_ops
