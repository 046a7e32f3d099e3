// Sends what Python's built-in types do with a traced number to a handler: `int(n)`, `items[n]` and
// `n in range(9)`. These types take no patches, and references to them are everywhere, so their
// slots are replaced while a trace runs. A handler gives NotImplemented to let the type act.
#include <algorithm>
#include <array>
#include <unordered_map>

#include "bindings/bindings.h"
#include "exporter/torch/recorder.h"

namespace symport {
namespace {

PyObject* on_construct = nullptr;
PyObject* on_subscript = nullptr;
PyObject* on_range_test = nullptr;
std::unordered_map<PyTypeObject*, vectorcallfunc> constructors;
std::array<std::pair<PyTypeObject*, binaryfunc>, 4> subscripts{};
objobjproc range_test = nullptr;

bool may_be_traced(PyObject* x) {
  return !PyLong_CheckExact(x) && !PyFloat_CheckExact(x) && !PyUnicode_CheckExact(x) &&
         !PySlice_Check(x) && Recorder::is_recording();
}

// Whether the handler has left the work to the type. If so, its answer is dropped.
bool is_declined(PyObject* answer) {
  if (answer != Py_NotImplemented) return false;
  Py_DECREF(answer);
  return true;
}

PyObject* construct(PyObject* type, PyObject* const* args, size_t flags, PyObject* keywords) {
  const Py_ssize_t count = PyVectorcall_NARGS(flags);
  if (on_construct && !keywords && std::any_of(args, args + count, may_be_traced)) {
    std::vector<PyObject*> all{type};
    all.insert(all.end(), args, args + count);
    PyObject* answer = PyObject_Vectorcall(on_construct, all.data(), all.size(), nullptr);
    if (!is_declined(answer)) return answer;
  }
  if (const vectorcallfunc own = constructors.at(reinterpret_cast<PyTypeObject*>(type)))
    return own(type, args, flags, keywords);
  const py::tuple positional(count);
  const py::dict named;
  for (Py_ssize_t i = 0; i < count; ++i) positional[i] = py::handle(args[i]);
  for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); ++i)
    named[PyTuple_GET_ITEM(keywords, i)] = py::handle(args[count + i]);
  return Py_TYPE(type)->tp_call(type, positional.ptr(), keywords ? named.ptr() : nullptr);
}

template <size_t kIndex>
PyObject* subscript(PyObject* items, PyObject* index) {
  if (on_subscript && may_be_traced(index)) {
    PyObject* answer = PyObject_CallFunctionObjArgs(on_subscript, items, index, nullptr);
    if (!is_declined(answer)) return answer;
  }
  return subscripts[kIndex].second(items, index);
}

int test_range(PyObject* range, PyObject* number) {
  if (!on_range_test || !may_be_traced(number)) return range_test(range, number);
  PyObject* answer = PyObject_CallFunctionObjArgs(on_range_test, range, number, nullptr);
  if (is_declined(answer)) return range_test(range, number);
  return answer ? py::reinterpret_steal<py::object>(answer).is(py::bool_(true)) : -1;
}

void keep(PyObject*& slot, const py::object& handler) {
  Py_XSETREF(slot, handler.is_none() ? nullptr : handler.inc_ref().ptr());
}

void hook_constructors(const std::vector<py::type>& types, const py::object& handler) {
  keep(on_construct, handler);
  for (const py::type& each : types) {
    auto* type = reinterpret_cast<PyTypeObject*>(each.ptr());
    const vectorcallfunc own = constructors.try_emplace(type, type->tp_vectorcall).first->second;
    type->tp_vectorcall = on_construct ? construct : own;
  }
}

void hook_subscripts(const std::array<py::type, 4>& types, const py::object& handler) {
  constexpr std::array<binaryfunc, 4> kOurs{subscript<0>, subscript<1>, subscript<2>, subscript<3>};
  keep(on_subscript, handler);
  for (size_t i = 0; i < types.size(); ++i) {
    auto* type = reinterpret_cast<PyTypeObject*>(types[i].ptr());
    binaryfunc& slot = type->tp_as_mapping->mp_subscript;
    if (!subscripts[i].first) subscripts[i] = {type, slot};
    slot = on_subscript ? kOurs[i] : subscripts[i].second;
  }
}

void hook_range_test(const py::object& handler) {
  keep(on_range_test, handler);
  objobjproc& slot = PyRange_Type.tp_as_sequence->sq_contains;
  if (!range_test) range_test = slot;
  slot = on_range_test ? test_range : range_test;
}

#if PY_VERSION_HEX >= 0x030E0000
const hashfunc tuple_hash = PyTuple_Type.tp_hash;

Py_hash_t hash_afresh(PyObject* items) {
  const Py_hash_t hash = tuple_hash(items);
  reinterpret_cast<PyTupleObject*>(items)->ob_hash = -1;
  return hash;
}

void replace_hash(const py::handle owner, hashfunc old, hashfunc replacement) {
  hashfunc& slot = reinterpret_cast<PyTypeObject*>(owner.ptr())->tp_hash;
  if (slot == old) slot = replacement;
  const py::object subclasses =
      py::handle(reinterpret_cast<PyObject*>(&PyType_Type)).attr("__subclasses__");
  for (const py::handle subclass : subclasses(owner)) replace_hash(subclass, old, replacement);
}
#endif

// From Python 3.14 on, a tuple keeps its hash. A traced number in it must learn of each table that
// it is looked up in, and has another hash for each.
void forget_tuple_hashes([[maybe_unused]] bool is_on) {
#if PY_VERSION_HEX >= 0x030E0000
  const py::handle tuple(reinterpret_cast<PyObject*>(&PyTuple_Type));
  const hashfunc hash = is_on ? hash_afresh : tuple_hash;
  replace_hash(tuple, is_on ? tuple_hash : hash_afresh, hash);
  // A class that is made meanwhile takes its slot from here.
  reinterpret_cast<PyWrapperDescrObject*>(tuple.attr("__dict__")["__hash__"].ptr())->d_wrapped =
      reinterpret_cast<void*>(hash);
#endif
}

// For a method of an extension's type, which setattr refuses.
void set_method(const py::type& owner, const char* name, const py::object& method) {
  auto* type = reinterpret_cast<PyTypeObject*>(owner.ptr());
  if (PyDict_SetItemString(type->tp_dict, name, method.ptr()) != 0) throw py::error_already_set();
  PyType_Modified(type);
}

// To set `__getitem__` on a class makes it a sequence to C code, even after that is deleted again.
void drop_sequence_item(const py::type& owner) {
  reinterpret_cast<PyTypeObject*>(owner.ptr())->tp_as_sequence->sq_item = nullptr;
  for (const py::handle subclass : owner.attr("__subclasses__")()) {
    if (subclass.attr("__getitem__").is(owner.attr("__getitem__")))
      drop_sequence_item(py::reinterpret_borrow<py::type>(subclass));
  }
}

}  // namespace

void bind_builtin_hooks(py::module_& module) {
  module.def("drop_sequence_item", drop_sequence_item);
  module.def("forget_tuple_hashes", forget_tuple_hashes);
  module.def("hook_constructors", hook_constructors);
  module.def("hook_subscripts", hook_subscripts);
  module.def("hook_range_test", hook_range_test);
  module.def("set_method", set_method);
}

}  // namespace symport
