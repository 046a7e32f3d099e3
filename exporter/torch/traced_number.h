// A size or another Python number in a trace, as one of PyTorch's symbolic numbers.
#pragma once

#include <ATen/core/ivalue.h>

#include <memory>

#include "passes/aten/vocabulary.h"

namespace symport {

class TracedNumber;
using Number = c10::intrusive_ptr<TracedNumber>;

// Is told when PyTorch's C++ code, or an extension's, needs a plain number.
class NumberObserver {
 public:
  // The number has become a fixed one.
  virtual void note_fixed(const TracedNumber& number) = 0;
  // The number is an operator's argument. Gives what is to stand for it until the dispatcher.
  virtual c10::Scalar stand_in_for(TracedNumber& number) = 0;
  // Gives the answer.
  virtual bool note_test(const TracedNumber& condition) = 0;

 protected:
  ~NumberObserver() = default;
};

class TracedNumber final : public c10::SymNodeImpl {
 public:
  // It expires with the trace. The number is then a constant.
  using Owner = std::weak_ptr<NumberObserver>;

  TracedNumber(Owner owner, c10::Scalar hint) : owner_(std::move(owner)), hint_(std::move(hint)) {}

  // One that a node of the graph gives.
  static Number of(Owner owner, Value value, c10::Scalar hint);
  // These are in the graph only once something uses them, since most sizes are read in vain.
  static Number size_of(Owner owner, Value tensor, int64_t axis, int64_t hint);
  static Number count_of(Owner owner, Value tensor, int64_t hint);
  // What the stride would be if the tensor were contiguous, as it is to as_strided in a graph.
  static Number stride_of(Owner owner, Value tensor, int64_t axis, int64_t hint);

  // Null for a plain value, and for any other kind of symbolic number.
  static Number in(const c10::IValue& value);
  static Number in(const c10::SymNode& node);

  // What it is in this run.
  const c10::Scalar& hint() const { return hint_; }
  bool is_live() const { return !owner_.expired(); }
  Value import(const aten::Writer& out) const;
  c10::SymNode as_node() { return c10::SymNode::reclaim_copy(this); }
  c10::IValue as_ivalue();

  bool is_int() override { return hint_.isIntegral(false); }
  bool is_bool() override { return hint_.isBoolean(); }
  bool is_float() override { return hint_.isFloatingPoint(); }
  bool has_hint() override { return true; }
  std::string str() override;

  c10::SymNode wrap_int(int64_t value) override { return constant(value); }
  c10::SymNode wrap_float(double value) override { return constant(value); }
  c10::SymNode wrap_bool(bool value) override { return constant(value); }
  c10::SymNode clone() override { return as_node(); }

  c10::SymNode add(const c10::SymNode& other) override;
  c10::SymNode sub(const c10::SymNode& other) override;
  c10::SymNode mul(const c10::SymNode& other) override;
  c10::SymNode truediv(const c10::SymNode& other) override;
  c10::SymNode floordiv(const c10::SymNode& other) override;
  c10::SymNode mod(const c10::SymNode& other) override;
  c10::SymNode sym_min(const c10::SymNode& other) override;
  c10::SymNode sym_max(const c10::SymNode& other) override;
  c10::SymNode eq(const c10::SymNode& other) override;
  c10::SymNode ne(const c10::SymNode& other) override;
  c10::SymNode lt(const c10::SymNode& other) override;
  c10::SymNode le(const c10::SymNode& other) override;
  c10::SymNode gt(const c10::SymNode& other) override;
  c10::SymNode ge(const c10::SymNode& other) override;
  c10::SymNode sym_and(const c10::SymNode& other) override;
  c10::SymNode sym_or(const c10::SymNode& other) override;
  c10::SymNode sym_not() override { return eq(wrap_bool(false)); }
  c10::SymNode neg() override { return mul(wrap_int(-1)); }
  c10::SymNode sym_float() override { return mul(wrap_float(1)); }
  c10::SymNode pow(const c10::SymNode& other) override;

  int64_t guard_int(const char* file, int64_t) override { return plain(file).toLong(); }
  double guard_float(const char* file, int64_t) override { return plain(file).toDouble(); }
  int64_t int_() override { return plain("").toLong(); }
  bool bool_() override;
  bool guard_bool(const char*, int64_t) override { return bool_(); }
  bool guard_or_false(const char*, int64_t) override { return bool_(); }
  bool guard_or_true(const char*, int64_t) override { return bool_(); }
  // PyTorch is about to call an operator that tests the same.
  bool expect_true(const char*, int64_t) override { return hint_.toBool() || bool_(); }
  bool statically_known_true(const char*, int64_t) override { return false; }

 private:
  enum class Kind : uint8_t { Constant, Computed, Size, Count, Stride, Operation };

  static Number make(Owner owner, Kind kind, Value value, int64_t axis, c10::Scalar hint);
  c10::SymNode constant(c10::Scalar value) const;
  template <typename Compute>
  c10::SymNode combine(const char* op, const c10::SymNode& other, const Compute& compute);
  c10::Scalar plain(std::string_view asking_file);

  Owner owner_;
  c10::Scalar hint_;
  Kind kind_ = Kind::Constant;
  Value value_;
  int64_t axis_ = 0;
  const char* op_ = nullptr;
  std::vector<Number> operands_;
};

// On a node that gives a TracedNumber::stride_of.
inline constexpr const char* kStride = "stride";

}  // namespace symport
