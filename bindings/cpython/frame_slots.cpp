// A frame's variables and its stack of values, where a loop keeps its iterator and a comprehension
// its list. CPython has no public way to these. The frame must be stopped: in a generator that has
// yielded, or just before an instruction.
#include "bindings/cpython/frame_slots.h"

#include <pybind11/pybind11.h>

#include <span>
#include <utility>
#include <vector>

#if PY_VERSION_HEX >= 0x03100000 || defined(Py_GIL_DISABLED)
#error "frame_slots.cpp does not know this Python's frames"
#endif
#define Py_BUILD_CORE
#include <internal/pycore_frame.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#include <internal/pycore_stackref.h>
#endif

namespace symport {

namespace py = pybind11;

namespace {

PyCodeObject* code_of(PyFrameObject* frame) {
  PyCodeObject* code = PyFrame_GetCode(frame);
  Py_DECREF(code);  // the frame has it
  return code;
}

#if PY_VERSION_HEX >= 0x030E0000

using Slot = _PyStackRef;

// A plain number is no object. It is the offset to which a handler returns, or an index.
PyObject* object_in(Slot slot) {
  return PyStackRef_IsNull(slot) || PyStackRef_IsTaggedInt(slot)
             ? nullptr
             : PyStackRef_AsPyObjectBorrow(slot);
}

void put(Slot& slot, const py::handle value) {
  PyStackRef_XCLOSE(std::exchange(slot, PyStackRef_FromPyObjectNew(value.ptr())));
}

// Each is made to own its object, since one may have borrowed from a slot that is to be filled.
std::span<Slot> slots_of(PyFrameObject* frame, size_t /*depth*/) {
  const std::span<Slot> slots(frame->f_frame->localsplus, frame->f_frame->stackpointer);
  for (Slot& slot : slots) {
    if (PyObject* object = object_in(slot)) put(slot, object);
  }
  return slots;
}

#else

using Slot = PyObject*;

PyObject* object_in(Slot slot) { return slot; }

void put(Slot& slot, const py::handle value) { Py_XSETREF(slot, value.inc_ref().ptr()); }

// Python 3.12 and 3.13 do not store the stack's depth when they report an instruction.
std::span<Slot> slots_of(PyFrameObject* frame, size_t depth) {
  const int stored = frame->f_frame->stacktop;
  return {frame->f_frame->localsplus,
          stored >= 0 ? stored : code_of(frame)->co_nlocalsplus + depth};
}

#endif

PyFrameObject* as_frame(const py::handle frame) {
  if (!PyFrame_Check(frame.ptr())) throw py::type_error("not a frame");
  return reinterpret_cast<PyFrameObject*>(frame.ptr());
}

#if PY_VERSION_HEX >= 0x030F0000

// A `for` over a list or a tuple keeps that and an index. It gets an iterator instead, which is
// what earlier Pythons have. With `only`, the other loops stay as they are.
void make_iterators(PyFrameObject* frame, PyObject* only = nullptr) {
  const std::span<Slot> slots(frame->f_frame->localsplus, frame->f_frame->stackpointer);
  for (size_t i = code_of(frame)->co_nlocalsplus; i + 1 < slots.size(); ++i) {
    PyObject* items = object_in(slots[i]);
    if (!items || !Py_TYPE(items)->_tp_iteritem || !PyStackRef_IsTaggedInt(slots[i + 1])) continue;
    if (only && items != only) continue;
    const py::object iterator = py::iter(items);
    iterator.attr("__setstate__")(PyStackRef_UntagInt(slots[i + 1]));
    put(slots[i], iterator);
    slots[i + 1] = PyStackRef_NULL;
  }
}

// Such a `for` would crash once its list has another type.
void make_iterators_over(const py::list& items) {
  if (!PyList_CheckExact(items.ptr())) return;
  std::vector<py::object> generators;
  PyUnstable_GC_VisitObjects(
      [](PyObject* x, void* found) {
        if (PyGen_CheckExact(x))
          static_cast<decltype(generators)*>(found)->push_back(
              py::reinterpret_borrow<py::object>(x));
        return 1;
      },
      &generators);
  for (const py::object& generator : generators) {
    if (const py::object frame = generator.attr("gi_frame"); !frame.is_none())
      make_iterators(as_frame(frame), items.ptr());
  }
  py::object frame = py::module_::import("sys").attr("_getframe")();
  for (; !frame.is_none(); frame = frame.attr("f_back"))
    make_iterators(as_frame(frame), items.ptr());
}

#else

void make_iterators(PyFrameObject* /*frame*/) {}
void make_iterators_over(const py::list& /*items*/) {}

#endif

// `depth` is that of the stack, by the code.
py::list frame_slots(const py::handle frame, const py::handle unbound, size_t depth) {
  make_iterators(as_frame(frame));
  py::list values;
  for (const Slot slot : slots_of(as_frame(frame), depth))
    values.append(object_in(slot) ? object_in(slot) : unbound);
  return values;
}

void set_frame_slot(const py::handle frame, size_t index, const py::handle value) {
  const std::span<Slot> slots = slots_of(as_frame(frame), code_of(as_frame(frame))->co_stacksize);
  if (index >= slots.size()) throw py::index_error("the frame has no such slot");
  put(slots[index], value);
}

// Once `f_locals` has been read, Python 3.11 copies that dict into the frame after a trace
// function.
void keep_slots([[maybe_unused]] const py::handle frame) {
#if PY_VERSION_HEX < 0x030C0000
  as_frame(frame)->f_fast_as_locals = 0;
#endif
}

// Every reference to the list then finds the other type's methods. That type has no fields of its
// own, and outlives the change.
void set_list_type(const py::list& items, const py::type& kind) {
  auto* type = reinterpret_cast<PyTypeObject*>(kind.ptr());
  if (!PyType_IsSubtype(type, &PyList_Type) || type->tp_basicsize != PyList_Type.tp_basicsize ||
      type->tp_dictoffset != 0 || type->tp_weaklistoffset != 0)
    throw py::type_error("not laid out as a list");
  make_iterators_over(items);
  Py_SET_TYPE(items.ptr(), type);
}

// The fields of an object of a type that is written in C, such as an iterator's place.
py::bytes fields_of(const py::handle object) {
  return {reinterpret_cast<const char*>(object.ptr()) + sizeof(PyObject),
          Py_TYPE(object.ptr())->tp_basicsize - sizeof(PyObject)};
}

}  // namespace

PyObject* frame_slot(PyFrameObject* frame, size_t index) {
  return object_in(frame->f_frame->localsplus[index]);
}

void bind_frame_slots(py::module_& module) {
  module.def("frame_slots", frame_slots);
  module.def("set_frame_slot", set_frame_slot);
  module.def("keep_slots", keep_slots);
  module.def("set_list_type", set_list_type);
  module.def("fields_of", fields_of);
}

}  // namespace symport
