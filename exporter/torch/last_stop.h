#pragma once

#include <functional>

namespace c10 {
struct FunctionSchema;
}

namespace symport {

// From now on, these ATen operators pass `check_bounds` and `hand_own_generator` just before their
// kernels, also where another operator calls them. That is for good, since other threads may be
// calling them.
void stop_before_kernels(const std::function<bool(const c10::FunctionSchema&)>& is_wanted);

}  // namespace symport
