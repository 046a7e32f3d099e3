// What keeps the caller's tensors, generator and settings as they were.
#include "bindings/callers_state.h"

#include <ATen/ThreadLocalState.h>
#include <torch/csrc/Generator.h>

#include <unordered_set>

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

// As gc.get_referrers, which passes over the heap once for each object.
py::list holders_of(const std::vector<py::object>& objects) {
  std::unordered_set<PyObject*> held;
  for (const py::object& each : objects) held.insert(each.ptr());
  const visitproc is_held = [](PyObject* x, void* all) {
    return static_cast<int>(static_cast<decltype(held)*>(all)->contains(x));
  };
  py::list holders;
  for (const py::handle each : py::module_::import("gc").attr("get_objects")()) {
    const traverseproc traverse = Py_TYPE(each.ptr())->tp_traverse;
    if (traverse && traverse(each.ptr(), is_held, &held) != 0) holders.append(each);
  }
  return holders;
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
  module.def("holders_of", holders_of);
  module.def("fingerprints", fingerprints);
  module.def("own_generator", own_generator);
  module.def("draw_from", [](const at::Generator& generator) {
    defer(py::cpp_function(
        [outer = exchange_own_generator(generator)] { exchange_own_generator(outer); }));
  });
}

}  // namespace symport
