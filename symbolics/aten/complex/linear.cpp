// Complex operators that the real ones compute part by part: those that only move or add elements,
// and those that are linear in each of several arguments.
#include <algorithm>
#include <array>

#include "symbolics/aten/complex/families.h"
#include "symbolics/aten/complex/parts.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::complex_ops {
namespace {

// The arguments that hold elements, and not indices, masks or options.
constexpr std::array<std::string_view, 14> kData{
    "self", "other", "tensors",    "src",  "source", "values",      "value",
    "s",    "A",     "fill_value", "data", "input",  "grad_output", "weight"};

enum class Part : uint8_t { Real, Imaginary };

Operand part_of(Builder& g, const Operand& operand, Part which) {
  if (operand.is(Kind::List)) {
    Operands items;
    for (const Operand& item : operand.items()) items.push_back(part_of(g, item, which));
    return items;
  }
  if (operand.is(Kind::Complex)) {
    const Parts parts = Parts::of_pairs(g, operand.value());
    return which == Part::Real ? parts.real : parts.imaginary;
  }
  if (which == Part::Real) return operand;
  if (operand.is(Kind::Tensor)) return Expr(g, operand.value()).filled(0);
  return operand.is_number() ? Dim(0) : operand;
}

Call on_part(Builder& g, Call call, Part which) {
  for (const std::string_view name : kData) {
    if (call.has(name)) call = call.with(name, part_of(g, call[name], which));
  }
  if (!call.has("dtype")) return call;
  return call.with("dtype", Dim(scalar_type_of(part_type(*call.dtype("dtype")))));
}

Operand recombine(Builder& g, const Operand& real, const Operand& imaginary) {
  if (real.is(Kind::List)) {
    Operands items;
    for (size_t i = 0; i < real.items().size(); ++i) {
      items.push_back(recombine(g, real.items()[i], imaginary.items()[i]));
    }
    return items;
  }
  if (real.is(Kind::Complex)) return real;  // a list operator passed it on untouched
  if (!real.is(Kind::Tensor)) unsupported("complex elements in {}", describe(real.kind()));
  const Expr first(g, real.value());
  return Parts{first, {g, to_tensor(g, imaginary, first.dtype())}};
}

bool asks_for_real(const Call& call) {
  return call.has("dtype") && !is_complex(*call.dtype("dtype"));
}

Operand part_by_part(Builder& g, const Call& call, const Symbolic& real) {
  const Operand first = real(g, on_part(g, call, Part::Real));
  if (asks_for_real(call)) return first;
  return recombine(g, first, real(g, on_part(g, call, Part::Imaginary)));
}

// The other arguments lend a shape, or elements that are cast to the type of `self`.
Operand typed_by_self(Builder& g, const Call& call, const Symbolic& real) {
  if (call.has("self") && !call["self"].is(Kind::Complex) && !call.has("dtype")) {
    return real(g, on_part(g, call, Part::Real));
  }
  return part_by_part(g, call, real);
}

Operand convert(Builder& g, const Call& call, const Symbolic& /*real*/) {
  const Operand& self = call.at(0);
  const DType dtype = call.dtype("dtype").value_or(
      tensor_ops::dtype_of(call, call.has("other") ? call["other"] : self));
  if (is_complex(dtype)) {
    if (!self.is(Kind::Complex)) return Parts::of(g, self, part_type(dtype));
    return Operand::complex(cast(g, self.value(), part_type(dtype)));
  }
  const Parts parts = Parts::of_pairs(g, self.value());
  if (dtype == DType::Bool) return parts.real.to(dtype) || parts.imaginary.to(dtype);
  return parts.real.to(dtype);
}

// The real symbolic gives the real part, and the imaginary part is zero.
Operand with_real_elements(Builder& g, const Call& call, const Symbolic& real) {
  const Operand elements = real(g, on_part(g, call, Part::Real));
  if (asks_for_real(call)) return elements;
  return Parts::of(g, elements, elements.value().dtype());
}

// The parts are independent, and share the variance.
Operand randn(Builder& g, const Call& call, const Symbolic& real) {
  const Operand drawn = part_by_part(g, call, real);
  if (!drawn.is(Kind::Complex)) return drawn;
  return Operand::complex(Expr(g, drawn.value()) * std::sqrt(0.5));
}

Operand conjugated(Builder& g, const Call& call, const Symbolic& real) {
  const Parts parts = Parts::of_pairs(g, part_by_part(g, call, real).value());
  return Parts{parts.real, -parts.imaginary};
}

// Multiplies out one term for each choice of a part from every factor.
Operand multiply_out(Builder& g, const Call& call, const Operands& factors,
                     const std::function<Operand(const Operands&)>& product) {
  const DType dtype = promoted_part_type(call, factors);
  struct Term {
    Operands parts;
    int power_of_i = 0;
  };
  std::vector<Term> terms(1);
  for (const Operand& factor : factors) {
    const Parts parts = Parts::of(g, factor, dtype);
    std::vector<Term> longer;
    for (const Term& term : terms) {
      longer.emplace_back(term).parts.emplace_back(parts.real);
      if (!factor.is(Kind::Complex)) continue;
      longer.emplace_back(term).parts.emplace_back(parts.imaginary);
      ++longer.back().power_of_i;
    }
    terms = std::move(longer);
  }
  // The first term of each part is a positive one.
  std::array<Value, 2> sums;
  for (const Term& term : terms) {
    Value& sum = sums.at(term.power_of_i % 2);
    const Value next = product(term.parts).value();
    sum = sum ? g.op(term.power_of_i % 4 < 2 ? "Add" : "Sub", {sum, next}) : next;
  }
  return Parts{{g, sums[0]}, {g, sums[1]}};
}

Operand bilinear(Builder& g, const Call& call, const Symbolic& real) {
  const Strings& names = call.node().signature->arguments;
  const Call plain = call.has("bias") ? call.with("bias", {}) : call;
  const Operand result =
      multiply_out(g, call, {call.at(0), call.at(1)}, [&](const Operands& parts) {
        return real(g, plain.with(names[0], parts[0]).with(names[1], parts[1]));
      });
  if (!call.has("bias")) return result;
  const Parts sum = Parts::of_pairs(g, result.value());
  const Parts bias = Parts::of(g, call["bias"], sum.real.dtype());
  // A convolution's bias runs along the channels, which its spatial axes follow.
  const int64_t spatial = call.name() == "aten::linear" ? 0 : call.at(1).value().rank() - 3;
  const auto add = [&](Expr x, Expr offset) { return x + offset.trailing(spatial); };
  return Parts{add(sum.real, bias.real), add(sum.imaginary, bias.imaginary)};
}

// The first factor is conjugated.
Operand sesquilinear(Builder& g, const Call& call, const Symbolic& real) {
  const Parts first = Parts::of(g, call.at(0), promoted_part_type(call, {call.at(0)}));
  const std::string& name = call.node().signature->arguments.front();
  return bilinear(g, call.with(name, Parts{first.real, -first.imaginary}), real);
}

Operand einsum(Builder& g, const Call& call, const Symbolic& real) {
  return multiply_out(g, call, call["tensors"].items(),
                      [&](const Operands& parts) { return real(g, call.with("tensors", parts)); });
}

void register_structure(Registry& registry) {
  // clang-format off
  extend(registry,
         {"view", "view_copy", "_unsafe_view", "reshape", "_reshape_alias", "ravel", "flatten",
          "unflatten", "squeeze", "squeeze_copy", "unsqueeze", "unsqueeze_copy", "permute",
          "permute_copy", "transpose", "transpose_copy", "swapaxes", "swapdims", "t", "t_copy",
          "mT", "numpy_T", "movedim", "moveaxis", "expand", "expand_copy", "broadcast_to", "repeat",
          "tile", "repeat_interleave", "atleast_1d", "atleast_2d", "atleast_3d"},
         part_by_part);
  extend(registry,
         {"cat", "concat", "concatenate", "stack", "hstack", "vstack", "dstack", "column_stack",
          "split", "split_with_sizes", "chunk", "unbind", "tensor_split", "hsplit", "vsplit",
          "dsplit", "flip", "fliplr", "flipud", "rot90", "roll", "fft_fftshift", "fft_ifftshift",
          "unfold", "diagonal", "diag", "diag_embed", "diagflat", "trace", "tril", "triu",
          "block_diag", "pad", "constant_pad_nd"},
         part_by_part);
  // clang-format on
  extend(registry,
         {"slice.Tensor", "slice_copy", "select.int", "select_copy", "narrow", "index.Tensor",
          "index_select", "gather", "take", "take_along_dim", "masked_select", "embedding",
          "where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar", "slice_backward",
          "select_backward"},
         part_by_part);
  extend(registry,
         {"view_as", "reshape_as", "expand_as", "copy", "fill", "slice_scatter", "select_scatter",
          "diagonal_scatter", "index_put", "index_copy", "index_add", "index_fill", "scatter_add",
          "masked_fill", "masked_scatter", "put", "full", "full_like", "new_full"},
         typed_by_self);
  extend(registry, {"mH", "matrix_H", "adjoint"}, conjugated);
}

}  // namespace

void register_linear(Registry& registry) {
  // A view of another dtype is registered apart from the other views, and must stay refused.
  const Entry view_bits = *registry.find("aten::view", "dtype");
  register_structure(registry);
  registry.add("aten::view.dtype", view_bits);
  registry.add("aten::view_copy.dtype", view_bits);

  extend(registry, {"to", "_to_copy", "type_as"}, convert);
  extend(registry,
         {"zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like", "new_empty", "ones",
          "ones_like", "new_ones", "eye"},
         with_real_elements);
  extend(registry, {"randn", "randn_like"}, randn);
  extend(registry,
         {"rand", "rand_like", "scalar_tensor", "add", "sub", "subtract", "rsub", "neg", "negative",
          "positive", "sum", "mean", "cumsum", "sum_to_size"},
         part_by_part);
  // clang-format off
  extend(registry,
         {"mul", "multiply", "matmul", "linalg_matmul", "mm", "bmm", "mv", "dot", "outer", "ger",
          "inner", "kron", "tensordot", "linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
          "conv_transpose2d", "conv_transpose3d"},
         bilinear);
  // clang-format on
  extend(registry, {"vdot", "linalg_vecdot"}, sesquilinear);
  extend(registry, {"einsum"}, einsum);
}

}  // namespace symport::complex_ops
