// Calls of scripted code, whose Python types only PyTorch's JIT headers know.
#include <torch/csrc/jit/python/pybind_utils.h>

#include "bindings/bindings.h"
#include "exporter/torch/recorder.h"
#include "exporter/torch/script/script_devices.h"

namespace symport {
namespace {

namespace jit = torch::jit;

py::object record_script(Recorder& recorder, const py::object& callable, const py::args& args,
                         const py::kwargs& kwargs) {
  jit::Function* function = nullptr;
  std::optional<c10::IValue> self;
  if (py::isinstance<jit::Method>(callable)) {
    const auto& method = callable.cast<const jit::Method&>();
    function = &method.function();
    self = method.raw_owner();
  } else {
    function = callable.cast<const jit::StrongFunctionPtr&>().function_;
  }
  const jit::Stack arguments =
      jit::createStackForSchema(function->getSchema(), args, kwargs, std::move(self));
  return jit::toPyObject(recorder.record_script(*function, arguments));
}

}  // namespace

void bind_script(py::module_& module) {
  module.def("record_script", record_script);
  module.def("move_code_to_host", move_code_to_host);
}

}  // namespace symport
