#pragma once

#include <ATen/core/Generator.h>

#include "kernels/tensors.h"

namespace symport {

// Tells whether a call draws random numbers, on the host or on a device of its arguments.
class GeneratorWatch {
 public:
  explicit GeneratorWatch(const AtenTensors& arguments);

  bool has_drawn() const;

 private:
  std::vector<std::pair<at::Generator, at::Tensor>> first_states_;
};

}  // namespace symport
