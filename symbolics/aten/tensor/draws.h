#pragma once

#include "symbolics/arguments.h"
#include "symbolics/aten/tensor/layout.h"

namespace symport::tensor_ops {

// The draws of one call, in float32 or, where the result needs it, in float64.
class Draws {
 public:
  Draws(Builder& g, Shape shape, DType result)
      : g_(g),
        shape_(std::move(shape)),
        result_(result),
        working_(result == DType::Float64 || is_integer(result) ? DType::Float64 : DType::Float32) {
  }

  // The like and in-place forms take from `self` whatever they are not given.
  Draws(Builder& g, const Call& call, DType default_dtype)
      : Draws(g, call.has("size") ? call.sizes("size") : shape_of(call["self"]),
              call.dtype("dtype").value_or(call.has("self") ? dtype_of(call, call["self"])
                                                            : default_dtype)) {}

  Expr uniform() const { return draw("RandomUniform"); }
  Expr normal() const { return draw("RandomNormal"); }
  Expr exponential() const { return -log(1 - uniform()); }

  Expr parameter(const Operand& operand) const { return as_expr(g_, operand, working_); }
  Expr scaled(Expr x, const Operand& scale, const Operand& offset) const {
    if (scale.constant() != 1) x = x * parameter(scale);
    return offset.constant() == 0 ? x : x + parameter(offset);
  }
  DType dtype() const { return result_; }
  Expr result(Expr x) const { return x.to(result_); }

 private:
  Expr draw(const std::string& op) const {
    const std::optional<Ints> sizes = constant_sizes(shape_);
    if (sizes && !sizes->empty())
      return {g_, g_.op(op, {}, {{"shape", *sizes}, {"dtype", working_}})};
    return symport::filled(g_, shape_, 0, working_).apply(op + "Like", {{"dtype", working_}});
  }

  Builder& g_;
  Shape shape_;
  DType result_;
  DType working_;
};

}  // namespace symport::tensor_ops
