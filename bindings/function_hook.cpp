// Sends each call of autograd.Function.apply to Python. Models keep references such as
// `relu = MyReLU.apply`, and in newer releases of PyTorch those lead straight to a C function,
// which no patch of an attribute reaches. They all share its entry in a method table.
#include "bindings/function_hook.h"

#include <stdexcept>

namespace symport {
namespace {

// In older releases of PyTorch, apply takes no keywords.
constexpr int kFlags = METH_CLASS | METH_VARARGS;

PyMethodDef* entry = nullptr;
PyMethodDef original{};
PyObject* handler = nullptr;

PyObject* call_handler(PyObject* function, PyObject* args, PyObject* kwargs) {
  const auto bound = py::reinterpret_steal<py::object>(PyMethod_New(handler, function));
  return bound ? PyObject_Call(bound.ptr(), args, kwargs) : nullptr;
}

PyObject* call_handler_by_position(PyObject* function, PyObject* args) {
  return call_handler(function, args, nullptr);
}

void find_entry() {
  if (entry) return;
  const py::object apply = py::module_::import("torch._C").attr("_FunctionBase").attr("apply");
  if (!PyCFunction_Check(apply.ptr()) ||
      (PyCFunction_GET_FLAGS(apply.ptr()) & ~METH_KEYWORDS) != kFlags)
    throw std::runtime_error("symport cannot intercept autograd.Function in this PyTorch");
  entry = reinterpret_cast<PyCFunctionObject*>(apply.ptr())->m_ml;
  original = *entry;
}

void redirect_apply(const py::object& target) {
  find_entry();
  Py_XSETREF(handler, target.is_none() ? nullptr : target.inc_ref().ptr());
  const PyCFunction ours =
      original.ml_flags & METH_KEYWORDS
          ? reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_handler))
          : call_handler_by_position;
  entry->ml_meth = handler ? ours : original.ml_meth;
}

py::object native_apply(const py::object& function, const py::args& args,
                        const py::kwargs& kwargs) {
  find_entry();
  const auto bound = py::reinterpret_steal<py::object>(PyCFunction_New(&original, function.ptr()));
  if (!bound) throw py::error_already_set();
  return bound(*args, **kwargs);
}

}  // namespace

void bind_function_hook(py::module_& module) {
  module.def("redirect_apply", redirect_apply);
  module.def("native_apply", native_apply);
}

}  // namespace symport
