#include "exporter/torch/bounds_check.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <torch/library.h>

#include <set>

#include "exporter/torch/recorder.h"

namespace symport {
namespace {

using Names = std::set<std::string>;

// Every call passes this key last, so its tensors are plain ones by then.
constexpr c10::DispatchKey kKey = c10::DispatchKey::BackendSelect;

thread_local bool is_checking = false;

const Names& asserting_on_integers() {
  static const Names names{"aten::index",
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

const Names& asserting_on_reals() {
  static const Names names{"aten::_assert_async", "aten::binary_cross_entropy", "aten::bernoulli_",
                           "aten::multinomial", "aten::poisson"};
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

void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  if (is_checking) {
    const auto arguments = torch::jit::last(*stack, op.schema().arguments().size());
    const AtenTensors tensors = tensors_in(arguments);
    const auto is_dense = [](const at::Tensor& x) {
      return x.layout() == at::kStrided && !x.is_nested() && !x.is_quantized() && !x.is_meta();
    };
    if (!std::ranges::all_of(tensors, &at::Tensor::is_cpu) &&
        std::ranges::all_of(tensors, is_dense))
      try_on_host(op, arguments);
  }
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kKey), stack);
}

// For good, since other threads may be calling these operators.
const torch::Library* register_kernels() {
  auto* library = new torch::Library(torch::Library::IMPL, "aten", kKey, __FILE__, __LINE__);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    if (!asserting_on_integers().contains(name.name) && !asserting_on_reals().contains(name.name))
      continue;
    library->impl(c10::toString(name).c_str(),
                  torch::CppFunction::makeFromBoxedFunction<&intercept>());
  }
  return library;
}

}  // namespace

bool set_bounds_checking(bool on) {
  if (on && at::getAccelerator()) {
    [[maybe_unused]] static const torch::Library* const kernels = register_kernels();
  }
  return std::exchange(is_checking, on);
}

}  // namespace symport
