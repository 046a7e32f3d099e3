// A GPU kernel that meets an index out of range ends all use of the GPU in its process, and a probe
// may well be past the end of a table. So such operators are first tried on the host, which raises.
#pragma once

#include <span>

namespace c10 {
class OperatorHandle;
struct IValue;
}  // namespace c10

namespace symport {

// Turns that on or off for this thread, and returns whether it was on.
bool set_bounds_checking(bool on);

// Makes that trial, if the call needs it.
void check_bounds(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments);

}  // namespace symport
