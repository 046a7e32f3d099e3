#pragma once

#include <ATen/core/operator_name.h>

#include <set>

#include "kernels/custom/signature.h"
#include "kernels/tensors.h"

namespace symport {

// An ai.symport::Operator node, ready to run. It uses only operators that the process has loaded.
class OperatorCall {
 public:
  // Raises if the operator is missing or forbidden, or if the arguments do not fit its schema.
  explicit OperatorCall(const AttributeReader& attributes);

  // Leaves the inputs as they are: the operator writes to copies. The results may share memory
  // with the inputs. Raises unless there are `output_count` of them.
  AtenTensors run(const AtenTensors& inputs, size_t output_count) const;

 private:
  AtenTensors call_where_it_runs(const AtenTensors& inputs) const;
  c10::OperatorName name_;
  std::map<std::string, Form> arguments_;
  std::set<std::string> on_device_;  // the arguments that were on an accelerator at the export
};

}  // namespace symport
