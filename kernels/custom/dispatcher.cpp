#include "kernels/custom/dispatcher.h"

#include "kernels/custom/operator_call.h"
#include "kernels/host_kernel.h"

namespace symport {
namespace {

class NodeAttributes final : public AttributeReader {
 public:
  explicit NodeAttributes(const Node& node) : attributes_(&node.attributes) {}

  std::string text(const std::string& name) const override { return attributes_->text(name, ""); }
  int64_t integer(const std::string& name) const override { return attributes_->integer(name); }
  Ints integers(const std::string& name) const override { return attributes_->integers(name); }
  Reals reals(const std::string& name) const override { return attributes_->tensor(name).reals(); }

 private:
  const Attributes* attributes_;
};

class DispatcherKernel final : public HostKernel {
 public:
  AtenTensors run(const Node& node, const AtenTensors& inputs) const override {
    return OperatorCall(NodeAttributes(node)).run(inputs, node.outputs().size());
  }
};

}  // namespace

std::shared_ptr<const HostKernel> dispatcher_kernel() {
  return std::make_shared<DispatcherKernel>();
}

}  // namespace symport
