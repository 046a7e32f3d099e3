// ATen's tensor by name only. The core may pass on a reference to one, and do nothing else with it,
// so that it is the same for every release of PyTorch.
#pragma once

#include <vector>

namespace at {
class Tensor;
}

namespace symport {

using AtenTensors = std::vector<at::Tensor>;

}  // namespace symport
