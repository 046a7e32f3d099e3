#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "ir/ops.h"
#include "symbolics/call.h"

namespace symport {

// Says what one PyTorch operator means in ONNX. An operator with several outputs returns a list of
// that length, and so does one whose only output is a list.
using Symbolic = std::function<Operand(Builder& g, const Call& call)>;

// The types of a call's tensor results, from its arguments.
using ResultRule = std::function<Types(const Call& call, DimTable& dims)>;

struct Entry {
  Symbolic symbolic;
  // Checked against the operator and against what the symbolic returns. Without it, the count in
  // the operator's schema is.
  std::optional<size_t> outputs = {};
  // Needed only for results of custom nodes: standard nodes have their own shape rules.
  ResultRule shapes = {};
  // Stands in for the symbolic's custom nodes in verification, on the call's tensor arguments.
  std::shared_ptr<const HostKernel> kernel = {};
};

// Symbolics by operator. A key is "aten::add.Tensor" for one overload or "aten::add" for all the
// others. The keys "number::add" and so on serve calls whose arguments are all Python numbers.
class Registry {
 public:
  // A later entry replaces an earlier one.
  void add(const std::string& key, Entry entry) { entries_[key] = std::move(entry); }
  void add(const std::string& key, Symbolic symbolic) { add(key, Entry{std::move(symbolic)}); }

  const Entry* find(const Call& call) const;
  const Entry* find(const std::string& name, const std::string& overload) const;
  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  std::map<std::string, Entry> entries_;
};

// Every symbolic that symport ships. Copy it to extend it.
const Registry& builtin_registry();

}  // namespace symport
