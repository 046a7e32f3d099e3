// A frame's variables and its stack of values, where a loop keeps its iterator and a comprehension
// its list. CPython has no public way to these. The frame must be stopped: in a generator that has
// yielded, or in a call of its trace function.
#include "bindings/bindings.h"

#if PY_VERSION_HEX >= 0x030E0000
#error "frame_slots.cpp does not know this Python's frames"
#endif
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>

namespace symport {
namespace {

std::span<PyObject*> slots_of(const py::handle frame) {
  if (!PyFrame_Check(frame.ptr())) throw py::type_error("not a frame");
  _PyInterpreterFrame* state = reinterpret_cast<PyFrameObject*>(frame.ptr())->f_frame;
  return {state->localsplus, static_cast<size_t>(std::max(state->stacktop, 0))};
}

py::list frame_slots(const py::handle frame, const py::handle unbound) {
  py::list slots;
  for (PyObject* slot : slots_of(frame)) slots.append(slot ? slot : unbound);
  return slots;
}

void set_frame_slot(const py::handle frame, size_t index, const py::handle value) {
  const std::span<PyObject*> slots = slots_of(frame);
  if (index >= slots.size()) throw py::index_error("the frame has no such slot");
  Py_XSETREF(slots[index], value.inc_ref().ptr());
}

// Every reference to the list then finds the other type's methods. That type has no fields of its
// own, and outlives the change.
void set_list_type(const py::list& items, const py::type& kind) {
  auto* type = reinterpret_cast<PyTypeObject*>(kind.ptr());
  if (!PyType_IsSubtype(type, &PyList_Type) || type->tp_basicsize != PyList_Type.tp_basicsize ||
      type->tp_dictoffset != 0 || type->tp_weaklistoffset != 0)
    throw py::type_error("not laid out as a list");
  Py_SET_TYPE(items.ptr(), type);
}

// The fields of an object of a type that is written in C, such as an iterator's place.
py::bytes fields_of(const py::handle object) {
  return {reinterpret_cast<const char*>(object.ptr()) + sizeof(PyObject),
          Py_TYPE(object.ptr())->tp_basicsize - sizeof(PyObject)};
}

}  // namespace

void bind_frame_slots(py::module_& module) {
  module.def("frame_slots", frame_slots);
  module.def("set_frame_slot", set_frame_slot);
  module.def("set_list_type", set_list_type);
  module.def("fields_of", fields_of);
}

}  // namespace symport
