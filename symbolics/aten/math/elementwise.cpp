#include "symbolics/aten/math/elementwise.h"

namespace symport::math {
namespace {

Symbolic computed_in(DType at_least, UnaryFormula formula) {
  return [=](Builder& g, const Call& call) -> Operand {
    const DType dtype = floating_type(call, common_type(call, 1));
    return formula(as_expr(g, call.at(0), promote_types(dtype, at_least))).to(dtype);
  };
}

Symbolic computed_in(DType at_least, BinaryFormula formula) {
  return [=](Builder& g, const Call& call) -> Operand {
    const DType dtype = floating_type(call, common_type(call, 2));
    const DType working = promote_types(dtype, at_least);
    const Expr a = as_expr(g, call.at(0), dtype).to(working);
    return formula(a, as_expr(g, call.at(1), dtype).to(working)).to(dtype);
  };
}

}  // namespace

DType common_type(const Call& call, size_t count) {
  Operands operands;
  for (size_t i = 0; i < count; ++i) {
    if (!call.at(i).is_number() && !call.at(i).is(Operand::Kind::Tensor)) {
      unsupported("{} where a real tensor is expected", describe(call.at(i).kind()));
    }
    operands.push_back(call.at(i));
  }
  return result_type(operands, call.default_float());
}

Expr floating_argument(Builder& g, const Call& call, std::string_view name) {
  const Expr x = argument(g, call, name);
  return x.to(floating_type(call, x.dtype()));
}

Symbolic in_common_type(UnaryFormula formula) {
  return [formula](Builder& g, const Call& call) -> Operand {
    return formula(as_expr(g, call.at(0), common_type(call, 1)));
  };
}

Symbolic in_common_type(BinaryFormula formula) {
  return [formula](Builder& g, const Call& call) -> Operand {
    const DType dtype = common_type(call, 2);
    return formula(as_expr(g, call.at(0), dtype), as_expr(g, call.at(1), dtype));
  };
}

Symbolic in_floats(UnaryFormula formula) { return computed_in(DType::Float32, formula); }
Symbolic in_floats(BinaryFormula formula) { return computed_in(DType::Float32, formula); }
Symbolic in_float64(UnaryFormula formula) { return computed_in(DType::Float64, formula); }
Symbolic in_float64(BinaryFormula formula) { return computed_in(DType::Float64, formula); }

Symbolic in_floats(FormulaWithOptions formula) {
  return [formula](Builder& g, const Call& call) -> Operand {
    const Expr x = floating_argument(g, call, "self");
    return formula(x.widened(), call).to(x.dtype());
  };
}

Symbolic float_operator(std::string op) {
  return [op = std::move(op)](Builder& g, const Call& call) -> Operand {
    return as_expr(g, call.at(0), floating_type(call, common_type(call, 1))).apply(op);
  };
}

}  // namespace symport::math
