// The arguments of an ai.symport::Operator node, as docs/custom-nodes-format.md defines them.
#pragma once

#include <ATen/core/ivalue.h>

#include <map>
#include <string>
#include <vector>

#include "ir/tensor.h"

namespace symport {

// A node's attributes, in the IR or in a runtime.
class AttributeReader {
 public:
  virtual ~AttributeReader() = default;
  virtual std::string text(const std::string& name) const = 0;  // empty if it is missing
  virtual int64_t integer(const std::string& name) const = 0;
  virtual Ints integers(const std::string& name) const = 0;
  virtual Reals reals(const std::string& name) const = 0;  // the elements of a float64 tensor
};

// Where one argument's value comes from.
struct Form {
  enum class Kind : uint8_t { Constant, Tensor, Complex, Number, List };

  Kind kind = Kind::Constant;
  c10::IValue constant = {};
  size_t input = 0;
  std::vector<Form> items = {};
};

// By the argument's name.
std::map<std::string, Form> read_signature(const AttributeReader& attributes);

}  // namespace symport
