// What keeps the caller's tensors, generator and settings as they were.
#include "bindings/callers_state.h"

#include <ATen/ThreadLocalState.h>
#include <torch/csrc/Generator.h>

#include "bindings/scope.h"
#include "exporter/torch/generators.h"
#include "exporter/torch/host_parity.h"
#include "exporter/torch/memory_watch.h"
#include "exporter/torch/tensor_snapshot.h"

namespace symport {
namespace {

std::vector<size_t> fingerprints(const AtenTensors& tensors) {
  const py::gil_scoped_release others_go_on;
  std::unordered_map<const c10::StorageImpl*, size_t> known;
  std::vector<size_t> found;
  for (const at::Tensor& tensor : tensors) {
    const auto [entry, is_new] = known.try_emplace(storage_of(tensor));
    if (is_new) entry->second = fingerprint(tensor);
    found.push_back(entry->second);
  }
  return found;
}

}  // namespace

void bind_callers_state(py::module_& module) {
  module.def("match_host", [] {
    defer(py::cpp_function([parity = std::make_shared<HostParity>()] { parity->end(); }));
  });
  module.def("keep_thread_state", [] {
    defer(py::cpp_function(
        [state = at::ThreadLocalState()] { at::ThreadLocalState::setThreadLocalState(state); }));
  });
  py::class_<TensorSnapshot>(module, "TensorSnapshot")
      .def(py::init())
      .def("add", &TensorSnapshot::add)
      .def("begin", &TensorSnapshot::begin)
      .def("restore", &TensorSnapshot::restore)
      .def("end", &TensorSnapshot::end);
  module.def("before_write", &TensorSnapshot::before_write);
  module.def("fingerprints", fingerprints);
  module.def("own_generator", own_generator);
  module.def("draw_from", [](const at::Generator& generator) {
    defer(py::cpp_function(
        [outer = exchange_own_generator(generator)] { exchange_own_generator(outer); }));
  });
}

}  // namespace symport
