// Each file of the extension module adds its part through one function.
#pragma once

#include <pybind11/functional.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "exporter/torch/traced_number.h"
#include "exporter/trace/tensors.h"

namespace symport {

namespace py = pybind11;

class Recorder;

void bind_builtin_hooks(py::module_& module);
void bind_comparison(py::module_& module);
void bind_recorder(py::module_& module);
void bind_loops(py::module_& module, py::class_<Recorder>& recorder);
void bind_frame_slots(py::module_& module);
void bind_decompositions(py::module_& module);
void bind_script(py::module_& module);
void bind_export(py::module_& module);

// A Python object that C++ may copy and drop without holding the GIL.
using SharedObject = std::shared_ptr<py::object>;

inline SharedObject share(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

// Raises on Ctrl-C. It also gives other threads a turn, such as the one that shows progress.
void check_signals();

// Runs the user's code. What it raises becomes a ProgramError, except for our own errors on their
// way out through it, and for an interrupt.
void run_users_code(const std::function<void()>& code);

// The number that a Python object stands for; null if it is no traced one.
Number traced_number(py::handle object);
// A tensor, or a number that is plain or traced.
c10::IValue to_ivalue(py::handle x);

}  // namespace symport
