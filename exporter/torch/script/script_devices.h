#pragma once

namespace torch::jit {
struct Module;
}

namespace symport {

// Loading an archive onto the host moves its tensors. This moves the devices that its code names,
// as a trace on a GPU does wherever it makes a tensor. No method may have run yet.
void move_code_to_host(const torch::jit::Module& module);

}  // namespace symport
