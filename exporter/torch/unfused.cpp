#include "exporter/torch/unfused.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <set>

#include "exporter/torch/schemas.h"
#include "exporter/torch/script/script_values.h"
#include "ir/scope_exit.h"

namespace symport {
namespace {

// A device's kernels for these fuse what the host has as separate operators, and no switch says not
// to. They hand their backward passes a workspace that only those can read.
bool is_fused_on_devices(const std::string& op) {
  static const std::set<std::string> names{"aten::lstm",      "aten::gru",
                                           "aten::lstm_cell", "aten::gru_cell",
                                           "aten::rms_norm",  "aten::scaled_dot_product_attention"};
  return names.contains(op);
}

void move_last(std::vector<c10::IValue>& stack, size_t count, at::Device device) {
  for (auto value = stack.end() - static_cast<ptrdiff_t>(count); value != stack.end(); ++value)
    *value = map_tensors(*value, [&](const at::Tensor& tensor) { return tensor.to(device); });
}

}  // namespace

void run_unfused(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack,
                 const std::function<void()>& run) {
  const c10::FunctionSchema& schema = op.schema();
  if (is_fused_on_devices(schema.name())) {
    const at::Device device =
        tensors_in(torch::jit::last(stack, schema.arguments().size())).front().device();
    if (!device.is_cpu()) {
      move_last(stack, schema.arguments().size(), at::kCPU);
      op.callBoxed(stack);
      return move_last(stack, schema.returns().size(), device);
    }
  }
  // cdist changes its method with the number of points.
  constexpr int64_t kWithoutMatrixProduct = 2;
  if (schema.name() == "aten::cdist") stack.back() = kWithoutMatrixProduct;

  at::Context& context = at::globalContext();
  const ScopeExit restore(
      [&context, cudnn = context.userEnabledCuDNN(), onednn = context.userEnabledMkldnn()] {
        context.setUserEnabledCuDNN(cudnn);
        context.setUserEnabledMkldnn(onednn);
      });
  context.setUserEnabledCuDNN(false);
  if (schema.name() == "aten::lstm") context.setUserEnabledMkldnn(false);
  run();
}

}  // namespace symport
