// Operators that work on each element alone, with broadcasting.
#include "ir/shape_rules/families.h"

namespace symport::shape_rules {
namespace {

// The element types that an operator takes.
struct Domain {
  bool (*contains)(DType);
  const char* name;
};

constexpr Domain kAnything{[](DType) { return true; }, "anything"};
constexpr Domain kNumbers{[](DType dtype) { return dtype != DType::Bool; }, "numbers"};
constexpr Domain kFloats{is_floating, "floating-point numbers"};
constexpr Domain kIntegers{is_integer, "integers"};
constexpr Domain kBools{[](DType dtype) { return dtype == DType::Bool; }, "bools"};

Shape broadcast_inputs(const Node& node) {
  Shape shape = node.input(0).shape();
  for (const Value input : node.inputs()) {
    if (input && input.shape() != shape) shape = broadcast(shape, input.shape());
  }
  return shape;
}

// The result has the operands' element type, unless one is given.
ShapeRule elementwise(Domain domain, DType result = DType::Undefined) {
  return [=](const Node& node, DimTable&) -> Types {
    const DType dtype = common_dtype(node);
    if (!domain.contains(dtype)) reject(node, fmt::format("the operands must be {}", domain.name));
    return {{result == DType::Undefined ? dtype : result, broadcast_inputs(node)}};
  };
}

Types infer_pow(const Node& node, DimTable&) {
  return {{node.input(0).dtype(), broadcast_inputs(node)}};
}

Types infer_where(const Node& node, DimTable&) {
  if (node.input(0).dtype() != DType::Bool) reject(node, "the condition must be bool");
  return {{common_dtype(node, {1, 2}), broadcast_inputs(node)}};
}

// The other operands broadcast to the first, and never the first to them.
Types infer_like_first(const Node& node, DimTable&) {
  return {{common_dtype(node), node.input(0).shape()}};
}

Types infer_cast(const Node& node, DimTable&) {
  return {{node.attributes.dtype("to"), node.input(0).shape()}};
}

Types infer_cast_like(const Node& node, DimTable&) {
  return {{node.input(1).dtype(), node.input(0).shape()}};
}

Types infer_quantize(const Node& node, DimTable&) {
  const DType dtype = node.input(2) ? node.input(2).dtype() : DType::UInt8;
  return {{dtype_or(node, "output_dtype", dtype), node.input(0).shape()}};
}

Types infer_dequantize(const Node& node, DimTable&) {
  common_dtype(node, {0, 2});
  return {{dtype_or(node, "output_dtype", node.input(1).dtype()), node.input(0).shape()}};
}

Types infer_dynamic_quantize(const Node& node, DimTable&) {
  return {{DType::UInt8, node.input(0).shape()}, {DType::Float32, {}}, {DType::UInt8, {}}};
}

}  // namespace

void register_elementwise(ShapeRules& rules) {
  add_all(rules,
          {"Abs", "Add", "Div", "Erf", "Max", "Min", "Mod", "Mul", "Neg", "Relu", "Shrink", "Sign",
           "Sub"},
          elementwise(kNumbers));
  add_all(rules, {"Acos",  "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil",
                  "Cos",   "Cosh",  "Exp",  "Floor", "Log",  "Mean",  "Reciprocal",
                  "Round", "Sin",   "Sinh", "Sqrt",  "Sum",  "Tan",   "Tanh"},
          elementwise(kFloats));
  add_all(rules,
          {"Celu", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu",
           "Sigmoid", "Softplus", "Softsign", "ThresholdedRelu"},
          elementwise(kFloats));
  add_all(rules, {"BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor"},
          elementwise(kIntegers));
  add_all(rules, {"And", "Not", "Or", "Xor"}, elementwise(kBools));
  add_all(rules, {"Greater", "GreaterOrEqual", "Less", "LessOrEqual"},
          elementwise(kNumbers, DType::Bool));
  add_all(rules, {"IsInf", "IsNaN"}, elementwise(kFloats, DType::Bool));
  add_all(rules, {"Clip", "PRelu"}, infer_like_first);
  rules.add("Equal", elementwise(kAnything, DType::Bool));
  rules.add("Pow", infer_pow);
  rules.add("Where", infer_where);
  rules.add("Identity", like_input);
  rules.add("Cast", infer_cast);
  rules.add("CastLike", infer_cast_like);
  rules.add("QuantizeLinear", infer_quantize);
  rules.add("DequantizeLinear", infer_dequantize);
  rules.add("DynamicQuantizeLinear", infer_dynamic_quantize);
}

}  // namespace symport::shape_rules
