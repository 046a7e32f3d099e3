#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>

namespace symport {

// Runs a composite whose parts are recorded, such that they are operators that a file can have.
// `run` calls it as it is.
void run_unfused(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack,
                 const std::function<void()>& run);

}  // namespace symport
