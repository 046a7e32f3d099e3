// Sends each call of autograd.Function.apply to Python. Models keep references such as
// `relu = MyReLU.apply`, and in newer releases of PyTorch those lead straight to a C function,
// which no patch of an attribute reaches. They all share its entry in a method table.
#include "bindings/function_hook.h"

#include <stdexcept>

namespace symport {
namespace {

constexpr int kFlags = METH_CLASS | METH_VARARGS | METH_KEYWORDS;

PyMethodDef* entry = nullptr;
PyCFunction original = nullptr;
PyObject* handler = nullptr;

PyObject* call_handler(PyObject* function, PyObject* args, PyObject* kwargs) {
  const auto bound = py::reinterpret_steal<py::object>(PyMethod_New(handler, function));
  return bound ? PyObject_Call(bound.ptr(), args, kwargs) : nullptr;
}

template <typename To, typename From>
To cast_function(From function) {
  return reinterpret_cast<To>(reinterpret_cast<void (*)()>(function));
}

void find_entry() {
  if (entry) return;
  const py::object apply = py::module_::import("torch._C").attr("_FunctionBase").attr("apply");
  if (!PyCFunction_Check(apply.ptr()) || PyCFunction_GET_FLAGS(apply.ptr()) != kFlags)
    throw std::runtime_error("symport cannot intercept autograd.Function in this PyTorch");
  entry = reinterpret_cast<PyCFunctionObject*>(apply.ptr())->m_ml;
  original = entry->ml_meth;
}

void redirect_apply(const py::object& target) {
  find_entry();
  Py_XSETREF(handler, target.is_none() ? nullptr : target.inc_ref().ptr());
  entry->ml_meth = handler ? cast_function<PyCFunction>(call_handler) : original;
}

py::object native_apply(const py::object& function, const py::args& args,
                        const py::kwargs& kwargs) {
  find_entry();
  PyObject* const result = cast_function<PyCFunctionWithKeywords>(original)(
      function.ptr(), args.ptr(), kwargs.empty() ? nullptr : kwargs.ptr());
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

}  // namespace

void bind_function_hook(py::module_& module) {
  module.def("redirect_apply", redirect_apply);
  module.def("native_apply", native_apply);
}

}  // namespace symport
