#pragma once

#include "bindings/bindings.h"
#include "ir/custom_format.h"
#include "kernels/host_kernel.h"

namespace symport {

// Runs a Function node by a symport._calls.FunctionCall, or an Operator node by a KernelCall.
class PythonKernel final : public HostKernel {
 public:
  explicit PythonKernel(py::object call) : call_(share(std::move(call))) {}

  const py::object& call() const { return *call_; }

  AtenTensors run(const Node& node, const AtenTensors& inputs) const override {
    const py::gil_scoped_acquire gil;
    AtenTensors results;
    run_users_code([&] { results = call_on(node, inputs).cast<AtenTensors>(); });
    return results;
  }

 private:
  py::object call_on(const Node& node, const AtenTensors& inputs) const {
    if (!node.is(custom_format::kFunctionNode)) return call_->attr("run")(inputs);
    return call_->attr("stored_as")(node.attributes.text(custom_format::kArguments))
        .attr("run")(inputs, node.attributes.integers(custom_format::kWritten, {}));
  }

  SharedObject call_;
};

}  // namespace symport
