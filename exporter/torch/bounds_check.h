// A GPU kernel that meets an index out of range ends all use of the GPU in its process, and a probe
// may well be past the end of a table. So such operators are first tried on the host, which raises.
#pragma once

namespace symport {

// Turns that on or off for this thread, and returns whether it was on.
bool set_bounds_checking(bool on);

}  // namespace symport
