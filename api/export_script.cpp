#include <ATen/CPUGeneratorImpl.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include <mutex>

#include "api/symport.h"
#include "exporter/driver/exporter.h"
#include "exporter/torch/host_parity.h"
#include "exporter/torch/recorder.h"
#include "exporter/torch/script/script_devices.h"
#include "exporter/torch/script/script_values.h"
#include "ir/scope_exit.h"
#include "kernels/vision/operators.h"

namespace symport {
namespace {

namespace jit = torch::jit;
using Stack = std::vector<c10::IValue>;

AtenTensors tensors_in(const c10::IValue& value) {
  AtenTensors tensors;
  map_tensors(value, [&](const at::Tensor& tensor) { return tensors.emplace_back(tensor); });
  return tensors;
}

std::string summary_of(const std::exception& error) {
  const auto* from_torch = dynamic_cast<const c10::Error*>(&error);
  return from_torch ? from_torch->what_without_backtrace() : error.what();
}

class ScriptProgram final : public Program {
 public:
  // The copy shares the module's tensors, and has attributes of its own.
  ScriptProgram(const jit::Module& module, Stack example)
      : module_(module.clone(true)), arguments_(std::move(example)) {
    if (!module_.find_method("forward")) fail("the module has no method called forward");
    if (module_.hasattr("training")) module_.eval();
    for (const auto& [name, buffer] : module_.named_buffers()) {
      buffers_.emplace_back(buffer, buffer.clone());
    }
    arguments_.insert(arguments_.begin(), module_._ivalue());
    try {
      forward().getSchema().checkAndNormalizeInputs(arguments_);
    } catch (const c10::Error& error) {
      fail("the example does not fit forward: {}", summary_of(error));
    }
  }

  std::vector<NamedTensor> inputs() const {
    std::vector<NamedTensor> inputs;
    for (size_t i = 1; i < arguments_.size(); ++i) {
      const std::string& name = forward().getSchema().arguments()[i].name();
      const AtenTensors tensors = tensors_in(arguments_[i]);
      for (size_t k = 0; k < tensors.size(); ++k) {
        inputs.push_back(
            {arguments_[i].isTensor() ? name : fmt::format("{}.{}", name, k), tensors[k]});
      }
    }
    return inputs;
  }

  AtenTensors run(const AtenTensors& inputs, int seed) override {
    AtenTensors results;
    call(seed, [&] {
      for (const at::Tensor& result : tensors_in(forward()(with_tensors(inputs)))) {
        results.push_back(result.clone());  // it may be a buffer
      }
    });
    return results;
  }

  void record(Recorder& recorder, const AtenTensors& inputs, int seed) override {
    call(seed, [&] {
      recorder.finish(tensors_in(recorder.record_script(forward(), with_tensors(inputs))), {});
    });
    recorder.rethrow_own_error();
  }

  std::vector<NamedTensor> weights() override {
    std::vector<NamedTensor> weights;
    for (const auto& [name, value] : module_.named_attributes()) {
      if (value.isTensor() && value.toTensor().defined()) {
        weights.push_back({name, value.toTensor()});
      }
    }
    return weights;
  }

  Site site() override { return {&nowhere_, &nowhere_, &nowhere_}; }
  void checkpoint() override {}

 private:
  jit::Function& forward() const { return module_.get_method("forward").function(); }

  Stack with_tensors(const AtenTensors& tensors) const {
    auto next = tensors.begin();
    Stack stack;
    for (const c10::IValue& argument : arguments_) {
      stack.push_back(map_tensors(argument, [&](const at::Tensor&) { return *next++; }));
    }
    return stack;
  }

  void call(int seed, const std::function<void()>& code) {
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    const auto state = generator.getIntrusivePtr()->get_state();
    const ScopeExit restore([&] {
      const Recorder::Paused paused;
      generator.getIntrusivePtr()->set_state(*state);
      for (const auto& [buffer, first] : buffers_) {
        if (!buffer.equal(first)) buffer.resize_as_(first).copy_(first);
      }
    });
    generator.set_current_seed(seed);
    try {
      code();
    } catch (const ExportError&) {
      throw;
    } catch (const std::exception& error) {
      throw ProgramError(summary_of(error), std::current_exception());
    }
  }

  jit::Module module_;
  Stack arguments_;                                         // the module comes first
  std::vector<std::pair<at::Tensor, at::Tensor>> buffers_;  // each with its first contents
  Location nowhere_;
};

}  // namespace

Report export_script(const jit::Module& module, const Stack& example,
                     const std::filesystem::path& file, const ScriptOptions& options,
                     const Registry& registry) {
  // An export seeds the global generator, so exports take turns.
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  const at::NoGradGuard no_grad;
  const jit::GraphOptimizerEnabledGuard unfused(false);
  const HostParity host_parity;
  ScriptProgram program(module, example);

  ExportOptions exporting = options.exporting;
  AtenTensors inputs;
  for (const auto& [name, tensor] : program.inputs()) {
    inputs.push_back(tensor);
    if (options.exporting.inputs.empty()) exporting.inputs.push_back({name});
  }
  if (exporting.inputs.size() != inputs.size()) {
    fail("the options describe {} inputs, and the example has {} tensors", exporting.inputs.size(),
         inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const auto& [axis, name] : exporting.inputs[i].dynamic_axes) {
      if (axis < 0 || axis >= inputs[i].dim()) {
        fail("the input '{}' has no axis {}", exporting.inputs[i].name, axis);
      }
    }
  }

  Exported exported = export_program(program, inputs, {}, exporting, {.registry = &registry});
  Strings names = options.output_names;
  if (names.size() > exported.result_count) {
    fail("there are {} output names for {} outputs", names.size(), exported.result_count);
  }
  while (names.size() < exported.result_count) {
    names.push_back(exported.result_count == 1 ? "output" : fmt::format("output_{}", names.size()));
  }
  name_outputs(exported, std::move(names), {});
  write_model(*spelled(*exported.model, exported.opset), file, options.writing);
  return std::move(exported.report);
}

Report export_script(const std::filesystem::path& archive, const Stack& example,
                     const std::filesystem::path& file, const ScriptOptions& options,
                     const Registry& registry) {
  register_vision_operators();
  const jit::Module module = [&] {
    try {
      return jit::load(archive.string(), c10::kCPU);
    } catch (const std::exception& error) {
      fail("{} cannot be loaded as a TorchScript archive: {}", archive.string(), summary_of(error));
    }
  }();
  move_code_to_host(module);
  return export_script(module, example, file, options, registry);
}

}  // namespace symport
