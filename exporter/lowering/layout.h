#pragma once

#include <optional>

#include "ir/builder.h"
#include "symbolics/operand.h"

namespace symport {

// What TorchScript gives a variable on a path that never reads it, as after an early return.
Operand unset();

// How an operand crosses the edge of a branch or a loop, where ONNX has only tensors and sequences.
class Layout {
 public:
  // The form that both results of a branch can take. Raises Unsupported if there is none.
  static Layout shared_by(const Operand& a, const Operand& b);
  // The form of a loop's carried operand, until `widen` knows better.
  static Layout carrying(const Operand& operand);

  // Makes room for what an iteration turns `before` into. False if there was room.
  bool widen(const Operand& before, const Operand& after);

  Values flatten(Builder& g, const Operand& operand, DType default_float) const;
  Operand rebuild(Builder& g, const Values& flat) const;

 private:
  explicit Layout(Operand::Kind kind, Type like = {}) : kind_(kind), like_(std::move(like)) {}
  static Layout fixed_at(const Operand& operand);
  static Layout sequence_of(const Operand& a, const Operand& b);
  Value filler(Builder& g) const;
  Operand take(Builder& g, Values::const_iterator& next) const;

  Operand::Kind kind_;
  Type like_;  // of a tensor or a sequence
  std::vector<Layout> items_;
  std::optional<Operand> fixed_;  // it is the same on both sides, so it need not cross
};

}  // namespace symport
