#include "exporter/torch/call_watch.h"

#include <ATen/record_function.h>

#include <utility>

namespace symport {
namespace {

// Null in PyTorch's own threads, which are handed the callbacks too.
thread_local CallWatch* innermost = nullptr;

}  // namespace

CallWatch::CallWatch(Observer before, Observer after)
    : before_(std::move(before)), after_(std::move(after)), outer_(std::exchange(innermost, this)) {
  const auto start = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    if (innermost) innermost->before_(call);
    return nullptr;
  };
  const auto end = [](const at::RecordFunction& call, at::ObserverContext*) {
    if (innermost && innermost->after_) innermost->after_(call);
  };
  callback_ = at::addThreadLocalCallback(at::RecordFunctionCallback(start, end)
                                             .needsInputs(true)
                                             .needsOutputs(bool(after_))
                                             .scopes({at::RecordScope::FUNCTION}));
}

CallWatch::~CallWatch() {
  at::removeCallback(callback_);
  innermost = outer_;
}

}  // namespace symport
