// Complex tensors as their real and imaginary parts.
#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>

#include "symbolics/arguments.h"
#include "symbolics/registry.h"

namespace symport::complex_ops {

using Kind = Operand::Kind;

// Two real tensors of one type, which broadcast against each other.
struct Parts {
  Expr real;
  Expr imaginary;

  // Of a real tensor with a last axis of 2.
  static Parts of_pairs(Builder& g, Value pairs);
  // Of a tensor or a number, complex or not, in this real type.
  static Parts of(Builder& g, const Operand& operand, DType dtype);

  Value pairs() const;
  // NOLINTNEXTLINE(google-explicit-constructor): symbolics return these as they are.
  operator Operand() const { return Operand::complex(pairs()); }
};

// float32 for complex64. A real type stays as it is.
DType part_type(DType dtype);
// The type of the parts of the result, when these are promoted together.
DType promoted_part_type(const Call& call, const Operands& operands);

// `real` is the symbolic that serves the same operator on real tensors.
using Extension = std::function<Operand(Builder& g, const Call& call, const Symbolic& real)>;

// Sends to `extension` the calls that take a complex tensor or ask for a complex dtype. A name,
// without its "aten::", stands for all the overloads that are registered.
void extend(Registry& registry, std::initializer_list<std::string_view> names,
            const Extension& extension);

}  // namespace symport::complex_ops
