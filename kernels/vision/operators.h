#pragma once

namespace symport {

// Defines torch.ops.symport.*, which docs/vision.md lists, unless the process has them already.
void register_vision_operators();

}  // namespace symport
