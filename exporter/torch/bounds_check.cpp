#include "exporter/torch/bounds_check.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>

#include <mutex>
#include <set>

#include "exporter/torch/last_stop.h"
#include "exporter/torch/recorder.h"

namespace symport {
namespace {

using OperatorNames = std::set<std::string>;

thread_local bool is_checking = false;

const OperatorNames& asserting_on_integers() {
  static const OperatorNames names{"aten::index",
                                   "aten::index_select",
                                   "aten::gather",
                                   "aten::take",
                                   "aten::put_",
                                   "aten::_index_put_impl_",
                                   "aten::index_add",
                                   "aten::index_add_",
                                   "aten::index_copy",
                                   "aten::index_copy_",
                                   "aten::index_fill_",
                                   "aten::index_reduce",
                                   "aten::index_reduce_",
                                   "aten::scatter",
                                   "aten::scatter_",
                                   "aten::scatter_add",
                                   "aten::scatter_add_",
                                   "aten::scatter_reduce",
                                   "aten::scatter_reduce_",
                                   "aten::masked_scatter_",
                                   "aten::repeat_interleave",
                                   "aten::embedding_renorm_",
                                   "aten::_embedding_bag",
                                   "aten::_embedding_bag_forward_only",
                                   "aten::nll_loss_forward",
                                   "aten::nll_loss2d_forward",
                                   "aten::multi_margin_loss",
                                   "aten::multilabel_margin_loss_forward",
                                   "aten::max_unpool2d",
                                   "aten::max_unpool3d",
                                   "aten::segment_reduce"};
  return names;
}

const OperatorNames& asserting_on_reals() {
  static const OperatorNames names{"aten::_assert_async", "aten::binary_cross_entropy",
                                   "aten::bernoulli_", "aten::multinomial", "aten::poisson"};
  return names;
}

// Memory that nothing reads costs nothing, so a large table is not copied.
at::Tensor stand_in(const at::Tensor& tensor, bool needs_reals) {
  if (!tensor.defined()) return tensor;
  if (!tensor.is_floating_point()) return tensor.to(at::kCPU, tensor.scalar_type(), false, true);
  return needs_reals ? tensor.to(at::kCPU, at::kFloat, false, true)
                     : at::empty(tensor.sizes(), at::kFloat);
}

c10::IValue stand_in(const c10::IValue& value, bool needs_reals) {
  if (value.isTensor()) return stand_in(value.toTensor(), needs_reals);
  if (value.isGenerator()) return {};
  if (!value.isList()) return value;
  c10::impl::GenericList items(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) items.push_back(stand_in(item, needs_reals));
  return items;
}

void try_on_host(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const Recorder::Paused paused;
  const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set,
                                               c10::default_excluded_set);
  const at::NoGradGuard no_gradients;
  const bool needs_reals = asserting_on_reals().contains(op.schema().name());
  std::vector<c10::IValue> stack;
  for (const c10::IValue& argument : arguments) stack.push_back(stand_in(argument, needs_reals));
  try {
    op.callBoxed(stack);
  } catch (const c10::NotImplementedError&) {
    return;  // the device may have a kernel all the same
  }
}

bool may_assert(const c10::FunctionSchema& schema) {
  return asserting_on_integers().contains(schema.name()) ||
         asserting_on_reals().contains(schema.name());
}

}  // namespace

void check_bounds(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments) {
  if (!is_checking || !may_assert(op.schema())) return;
  const c10::ArrayRef<c10::IValue> values(arguments.data(), arguments.size());
  const AtenTensors tensors = tensors_in(values);
  const auto is_dense = [](const at::Tensor& x) {
    return x.layout() == at::kStrided && !x.is_nested() && !x.is_quantized() && !x.is_meta();
  };
  if (!std::ranges::all_of(tensors, &at::Tensor::is_cpu) && std::ranges::all_of(tensors, is_dense))
    try_on_host(op, values);
}

bool set_bounds_checking(bool on) {
  static std::once_flag registered;
  if (on && at::getAccelerator())
    std::call_once(registered, [] { stop_before_kernels(may_assert); });
  return std::exchange(is_checking, on);
}

}  // namespace symport
