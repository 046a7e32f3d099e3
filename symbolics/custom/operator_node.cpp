#include "symbolics/custom/operator_node.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace symport {
namespace {

using Kind = Operand::Kind;

std::optional<Kind> kind_of_constants(const Operands& items) {
  if (items.empty()) return std::nullopt;
  const Kind kind = items.front().kind();
  const bool are_alike = std::ranges::all_of(items, [kind](const Operand& item) {
    return item.is(kind) && item.is_number() && item.constant();
  });
  return are_alike ? std::optional(kind) : std::nullopt;
}

// Through a double, an Int would lose its low bits.
int64_t integer_of(const Operand& constant) {
  return constant.is(Kind::Int) ? constant.dim().constant_term() : *constant.constant() != 0;
}

// Sorts arguments into inputs and attributes. Each `add` returns its form in the signature.
struct Arguments {
  Builder& g;
  Values inputs = {};
  Attributes attributes = {};

  std::string add(const std::string& name, const Operand& operand) {
    switch (operand.kind()) {
      case Kind::None:
        return "none";
      case Kind::Text:
        return add_attribute({name, operand.text()}, "str");
      case Kind::Tensor:
        return add_input(operand.value(), "tensor");
      case Kind::Complex:
        return add_input(operand.value(), "complex");
      case Kind::List:
        return add_list(name, operand.items());
      case Kind::Sequence:
        unsupported("the argument '{}' is {}", name, describe(operand.kind()));
      default:
        return add_number(name, operand);
    }
  }

  std::string add_number(const std::string& name, const Operand& number) {
    if (!number.constant()) {
      return add_input(number.is(Kind::Int) ? g.dim(number.dim()) : number.value(), "number");
    }
    if (number.is(Kind::Float)) {
      // ONNX's own float attributes have only 32 bits.
      const Tensor exact = Tensor::from_reals(DType::Float64, {}, {*number.constant()});
      return add_attribute({name, exact}, "float");
    }
    return add_attribute({name, integer_of(number)}, number.is(Kind::Int) ? "int" : "bool");
  }

  std::string add_list(const std::string& name, const Operands& items) {
    const std::optional<Kind> kind = kind_of_constants(items);
    if (kind == Kind::Int) {
      Ints values;
      for (const Operand& item : items) values.push_back(integer_of(item));
      return add_attribute({name, values}, "ints");
    }
    if (kind == Kind::Float) {
      Reals values;
      for (const Operand& item : items) values.push_back(*item.constant());
      const Tensor exact = Tensor::from_reals(DType::Float64, {std::ssize(values)}, values);
      return add_attribute({name, exact}, "floats");
    }
    Strings forms;
    for (const Operand& item : items) {
      forms.push_back(add(fmt::format("{}.{}", name, forms.size()), item));
    }
    return fmt::format("[{}]", fmt::join(forms, " "));
  }

  std::string add_input(Value value, const char* form) {
    inputs.push_back(value);
    return form;
  }

  std::string add_attribute(Attribute attribute, const char* form) {
    attributes.set(std::move(attribute));
    return form;
  }
};

}  // namespace

Node& emit_operator_node(Builder& g, const Call& call, const Types& outputs) {
  const Strings& names = call.node().signature->arguments;
  Arguments arguments{g};
  Strings signature;
  for (size_t i = 0; i < call.arguments().size(); ++i) {
    const std::string& name = names.at(i);
    signature.push_back(name + ":" + arguments.add(custom_format::attribute_of(name), call.at(i)));
  }
  Attributes& attributes = arguments.attributes;
  attributes.set({custom_format::kOperator, call.name()});
  attributes.set({custom_format::kOverload, call.overload()});
  attributes.set({custom_format::kSignature, fmt::to_string(fmt::join(signature, " "))});
  if (const Attribute* on_device = call.node().attributes.find(custom_format::kOnDevice))
    attributes.set(*on_device);
  return g.typed_op(custom_format::kOperatorNode, arguments.inputs, std::move(attributes), outputs);
}

}  // namespace symport
