#pragma once

#include <ATen/core/Generator.h>

#include <span>

#include "kernels/tensors.h"

namespace c10 {
struct FunctionSchema;
struct IValue;
}  // namespace c10

namespace symport {

// This thread then draws from it in the place of the host's default generator, which other threads
// go on using. An undefined one ends that. Returns the one before.
at::Generator exchange_own_generator(at::Generator generator);
// The generator itself, or the one that takes its place in this thread.
at::Generator own_generator(const at::Generator& generator);
// Puts it among the arguments of a call that would draw from the default one.
void hand_own_generator(const c10::FunctionSchema& schema, std::span<c10::IValue> arguments);

// Tells whether a call draws random numbers, on the host or on a device of its arguments.
class GeneratorWatch {
 public:
  explicit GeneratorWatch(const AtenTensors& arguments);

  bool has_drawn() const;

 private:
  std::vector<std::pair<at::Generator, at::Tensor>> first_states_;
};

}  // namespace symport
