#include "symbolics/operand.h"

#include <array>

namespace symport {
namespace {

void expect(Operand::Kind found, Operand::Kind wanted) {
  if (found != wanted) unsupported("{} where {} is expected", describe(found), describe(wanted));
}

}  // namespace

Operand::Operand(Value value) : value_(value) {
  if (value) kind_ = value.type().is_sequence ? Kind::Sequence : Kind::Tensor;
}

Operand Operand::boolean(bool value) {
  Operand operand = real(value ? 1 : 0);
  operand.kind_ = Kind::Bool;
  return operand;
}

Operand Operand::real(double value) {
  Operand operand;
  operand.kind_ = Kind::Float;
  operand.number_ = value;
  return operand;
}

Operand Operand::text(std::string value) {
  Operand operand;
  operand.kind_ = Kind::Text;
  operand.text_ = std::move(value);
  return operand;
}

Operand Operand::number(Value scalar) {
  Operand operand = scalar.constant() ? real(scalar.constant()->reals().at(0)) : Operand(scalar);
  operand.kind_ = scalar.dtype() == DType::Bool ? Kind::Bool : Kind::Float;
  return operand;
}

Operand Operand::complex(Value pairs) {
  Operand operand(pairs);
  operand.kind_ = Kind::Complex;
  return operand;
}

std::optional<double> Operand::constant() const {
  if (is(Kind::Int)) return dim_.constant();
  if (is_number() && !value_) return number_;
  const Tensor* tensor = is(Kind::Tensor) && value_.name().empty() ? value_.constant() : nullptr;
  if (tensor && tensor->count() == 1) return tensor->reals().front();
  return std::nullopt;
}

const Dim& Operand::dim() const {
  expect(kind_, Kind::Int);
  return dim_;
}

const std::string& Operand::text() const {
  expect(kind_, Kind::Text);
  return text_;
}

const Operands& Operand::items() const {
  expect(kind_, Kind::List);
  return items_;
}

std::string_view describe(Operand::Kind kind) {
  constexpr std::array<std::string_view, 9> kNames{"None",
                                                   "a bool",
                                                   "an int",
                                                   "a float",
                                                   "a string",
                                                   "a tensor",
                                                   "a complex tensor",
                                                   "a list",
                                                   "a list of unknown length"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace symport
