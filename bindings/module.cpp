#include <chrono>
#include <filesystem>

#include "bindings/bindings.h"
#include "bindings/callers_state.h"
#include "bindings/function_hook.h"
#include "bindings/plugins.h"
#include "bindings/scope.h"
#include "bindings/symbolics.h"
#include "exporter/verify/probes.h"
#include "kernels/vision/operators.h"

namespace symport {
namespace {

py::object error_class(const char* name) {
  return py::module_::import("symport._errors").attr(name);
}

void translate(std::exception_ptr error) {
  try {
    try {
      std::rethrow_exception(std::move(error));
    } catch (const ProgramError& users) {
      users.rethrow_original();
    }
  } catch (py::error_already_set& original) {
    original.restore();
  } catch (const Mismatch& mismatch) {
    py::set_error(error_class("MismatchError"), mismatch.what());
  } catch (const Unsupported& unsupported) {
    py::set_error(error_class("UnsupportedError"), unsupported.what());
  } catch (const UnfitInputs& unfit) {
    py::set_error(error_class("UsageError"), unfit.what());
  } catch (const ExportError& other) {
    py::set_error(error_class("ExportError"), other.what());
  } catch (const std::filesystem::filesystem_error& system) {
    const py::tuple arguments =
        py::make_tuple(system.code().value(), system.code().message(), system.path1().string());
    PyErr_SetObject(PyExc_OSError, arguments.ptr());
  }
}

}  // namespace

void check_signals() {
  // Getting the GIL back from a busy thread takes milliseconds, so it is not given up each time.
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point last_turn;
  if (Clock::now() - last_turn > std::chrono::milliseconds(100)) {
    const py::gil_scoped_release turn;
    last_turn = Clock::now();
  }
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void run_users_code(const std::function<void()>& code) {
  try {
    code();
  } catch (py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const std::string text = py::str(error.value());
    if (error.matches(error_class("ExportError"))) throw ExportError(text);
    throw ProgramError(
        fmt::format("{}: {}", std::string(py::str(error.type().attr("__name__"))), text),
        std::current_exception(),
        py::module_::import("symport._capture.frames")
            .attr("is_deliberate")(error.value(), error.trace() ? error.trace() : py::none())
            .cast<bool>());
  }
}

}  // namespace symport

PYBIND11_MODULE(_C, module) {
  module.doc() = "The native part of symport. Nothing here is public.";
  if (!pybind11::detail::get_type_info(typeid(c10::SymNodeImpl)))
    throw std::runtime_error("it was built with another pybind11");
  pybind11::register_local_exception_translator(symport::translate);
  symport::register_vision_operators();
  symport::bind_builtin_hooks(module);
  symport::bind_frame_slots(module);
  symport::bind_scope(module);
  symport::bind_callers_state(module);
  symport::bind_comparison(module);
  symport::bind_recorder(module);
  symport::bind_function_hook(module);
  symport::bind_decompositions(module);
  symport::bind_script(module);
  symport::bind_plugins(module);
  symport::bind_export(module);
  symport::bind_symbolics(module);
}
