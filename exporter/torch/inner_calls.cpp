#include "exporter/torch/inner_calls.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <algorithm>

#include "exporter/torch/schemas.h"
#include "exporter/trace/precision.h"
#include "passes/aten/vocabulary.h"

namespace symport {
namespace {

c10::DispatchKeySet enabled_autocast() {
  return c10::autocast_dispatch_keyset - c10::impl::tls_local_dispatch_key_set().excluded_;
}

bool is_autocast(const at::RecordFunction& call) {
  const std::optional<c10::OperatorName> name = call.operator_name();
  const auto op = name ? c10::Dispatcher::singleton().findOp(*name) : std::nullopt;
  return op && op->hasKernelForAnyDispatchKey(enabled_autocast());
}

}  // namespace

DType coarsest_argument(const at::RecordFunction& call) {
  DType coarsest = DType::Float64;
  for (const at::Tensor& tensor : tensors_in(call.inputs())) {
    const at::ScalarType type = tensor.scalar_type();
    if (type == at::kFloat || type == at::kHalf || type == at::kBFloat16)
      coarsest = coarser(coarsest, to_dtype(type));
  }
  return coarsest;
}

DType coarsest_float_in(const std::function<void()>& code) {
  DType coarsest = DType::Float64;
  const CallWatch watch([&](const at::RecordFunction& call) {
    coarsest = coarser(coarsest, coarsest_argument(call));
  });
  code();
  return coarsest;
}

at::Tensor run_watching_inner_calls(Node& node, const AtenTensors& arguments, bool writes,
                                    const std::function<void()>& run) {
  const bool may_copy = writes && at::GradMode::is_enabled() &&
                        std::ranges::any_of(arguments, &at::Tensor::requires_grad);
  if (!node.op().starts_with("aten::") || (!may_copy && enabled_autocast().empty())) {
    run();
    return {};
  }
  DType coarsest = DType::Float64;
  bool has_seen_autocast = false;
  const at::RecordFunction* copying = nullptr;
  at::Tensor copy;
  const CallWatch watch(
      [&](const at::RecordFunction& call) {
        coarsest = coarser(coarsest, coarsest_argument(call));
        has_seen_autocast = has_seen_autocast || is_autocast(call);
        if (may_copy && !copy.defined() && call.name() == std::string_view("aten::clone") &&
            call.inputs().front().toTensor().is_same(arguments.front()))
          copying = &call;
      },
      [&](const at::RecordFunction& call) {
        if (&call != copying || call.outputs().empty()) return;
        copy = call.outputs().front().toTensor();
        copying = nullptr;
      });
  run();
  if (has_seen_autocast) node.attributes.set({aten::kAutocast, std::string(name_of(coarsest))});
  return copy;
}

}  // namespace symport
