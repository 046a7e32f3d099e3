#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace symport {

// What an argument or a result of a PyTorch operator is while it is lowered.
class Operand {
 public:
  enum class Kind : uint8_t {
    None,
    Bool,      // a Python bool: a constant, or a bool scalar
    Int,       // a Python int, such as a size: a Dim
    Float,     // a Python float: a constant, or a float64 scalar
    Text,      // a string, or a device
    Tensor,    // real, integer or bool
    Complex,   // a complex tensor, as a real one with a last axis of 2
    List,      // a list or tuple whose length is known
    Sequence,  // a list of tensors whose length is known only at run time
  };

  Operand() = default;
  // NOLINTBEGIN(google-explicit-constructor): a symbolic returns these as they are.
  Operand(Value value);  // a Tensor or a Sequence, by its type; None if absent
  Operand(const Values& values) : Operand(std::vector<Operand>(values.begin(), values.end())) {}
  Operand(Dim dim) : kind_(Kind::Int), dim_(std::move(dim)) {}
  Operand(std::vector<Operand> items) : kind_(Kind::List), items_(std::move(items)) {}
  // NOLINTEND(google-explicit-constructor)

  static Operand list(std::vector<Operand> items) { return items; }
  static Operand sizes(const Shape& shape) { return list({shape.begin(), shape.end()}); }
  static Operand boolean(bool value);
  static Operand real(double value);
  static Operand text(std::string value);
  // A Python bool or float that is computed at run time, from a bool or float64 scalar.
  static Operand number(Value scalar);
  static Operand complex(Value pairs);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_none() const { return is(Kind::None); }
  bool is_number() const { return is(Kind::Bool) || is(Kind::Int) || is(Kind::Float); }

  // Absent for an Int and for a constant number.
  Value value() const { return value_; }
  // A number or a one-element tensor, if it is a constant. Weights do not count.
  std::optional<double> constant() const;
  // These raise on another kind.
  const Dim& dim() const;
  const std::string& text() const;
  const std::vector<Operand>& items() const;

 private:
  Kind kind_ = Kind::None;
  Value value_;
  Dim dim_;
  double number_ = 0;
  std::string text_;
  std::vector<Operand> items_;
};

using Operands = std::vector<Operand>;

// For messages, such as "a complex tensor".
std::string_view describe(Operand::Kind kind);

}  // namespace symport
