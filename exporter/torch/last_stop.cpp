#include "exporter/torch/last_stop.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "exporter/torch/bounds_check.h"
#include "exporter/torch/generators.h"

namespace symport {
namespace {

// Every call passes this key last, so its tensors are plain ones by then.
constexpr c10::DispatchKey kLastKey = c10::DispatchKey::BackendSelect;

void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const std::span arguments = std::span(*stack).last(op.schema().arguments().size());
  check_bounds(op, arguments);
  hand_own_generator(op.schema(), arguments);
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, kLastKey), stack);
}

}  // namespace

void stop_before_kernels(const std::function<bool(const c10::FunctionSchema&)>& is_wanted) {
  static auto* const library =
      new torch::Library(torch::Library::IMPL, "aten", kLastKey, __FILE__, __LINE__);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
    if (!op || !is_wanted(op->schema()) || op->hasKernelForDispatchKey(kLastKey)) continue;
    library->impl(c10::toString(name).c_str(),
                  torch::CppFunction::makeFromBoxedFunction<&intercept>());
  }
}

}  // namespace symport
