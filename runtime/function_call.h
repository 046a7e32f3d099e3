#pragma once

#include "kernels/custom/signature.h"
#include "kernels/tensors.h"
#include "runtime/function_host.h"

namespace symport {

// An ai.symport::Function node, ready to run through the host of the thread that made it.
class FunctionCall {
 public:
  FunctionCall(const AttributeReader& attributes, const Ints& written);

  AtenTensors run(const AtenTensors& inputs, size_t output_count) const;

 private:
  std::string name_;
  const SymportFunctionHost* host_;
  size_t prepared_ = 0;
};

}  // namespace symport
