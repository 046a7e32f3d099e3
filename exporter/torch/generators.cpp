#include "exporter/torch/generators.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/function_schema.h>

#include <algorithm>
#include <mutex>
#include <unordered_set>

#include "exporter/torch/last_stop.h"

namespace symport {
namespace {

thread_local at::Generator own;

// One that makes a tensor on some device hands the drawing on to one that fills it.
bool draws_on_its_tensor(const c10::FunctionSchema& schema) {
  return schema.argumentIndexWithName("generator") && !schema.argumentIndexWithName("device");
}

}  // namespace

at::Generator exchange_own_generator(at::Generator generator) {
  static std::once_flag registered;
  std::call_once(registered, [] { stop_before_kernels(draws_on_its_tensor); });
  return std::exchange(own, std::move(generator));
}

at::Generator own_generator(const at::Generator& generator) {
  return own.defined() && generator == at::detail::getDefaultCPUGenerator() ? own : generator;
}

void hand_own_generator(const c10::FunctionSchema& schema, std::span<c10::IValue> arguments) {
  if (!own.defined() || !draws_on_its_tensor(schema)) return;
  c10::IValue& given = arguments[*schema.argumentIndexWithName("generator")];
  const auto is_elsewhere = [](const c10::IValue& x) {
    return x.isTensor() && x.toTensor().defined() && !x.toTensor().is_cpu();
  };
  if (std::ranges::any_of(arguments, is_elsewhere)) return;
  given = given.isGenerator() ? own_generator(given.toGenerator()) : own;
}

GeneratorWatch::GeneratorWatch(const AtenTensors& arguments) {
  if (own.defined()) first_states_.emplace_back(own, own.get_state());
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
