#include "exporter/torch/generators.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <unordered_set>

namespace symport {

GeneratorWatch::GeneratorWatch(const AtenTensors& arguments) {
  std::unordered_set<at::Device> devices{at::kCPU};
  for (const at::Tensor& argument : arguments) devices.insert(argument.device());
  for (const at::Device device : devices) {
    try {
      const at::Generator& generator = at::globalContext().defaultGenerator(device);
      first_states_.emplace_back(generator, generator.get_state());
    } catch (const c10::Error&) {
      continue;  // a device need not have one
    }
  }
}

bool GeneratorWatch::has_drawn() const {
  return std::ranges::any_of(
      first_states_, [](const auto& each) { return !each.first.get_state().equal(each.second); });
}

}  // namespace symport
