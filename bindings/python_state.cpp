#include "bindings/python_state.h"

#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/utils/python_symnode.h>

#include "bindings/cpython/frame_slots.h"

namespace symport {
namespace {

constexpr int kDeepest = 3;
constexpr Py_ssize_t kMostItems = 64;

bool is_instance(PyObject* x, py::handle type) {
  return PyObject_TypeCheck(x, reinterpret_cast<PyTypeObject*>(type.ptr()));
}

bool is_table(PyObject* x) {
#ifdef PyAnyDict_Check
  return PyAnyDict_Check(x);
#else
  return PyDict_Check(x);
#endif
}

// It runs no Python code, which could not be told from the model's.
uint64_t hash_of(PyObject* x, int depth) {
  if (is_instance(x, THPVariableClass)) return 1;
  if (is_instance(x, torch::get_symint_class()) || is_instance(x, torch::get_symfloat_class()))
    return 2;
  if (PyFloat_Check(x)) return chain_hash(3, std::hash<double>()(PyFloat_AS_DOUBLE(x)));
  if (PyLong_Check(x)) return chain_hash(4, PyLong_AsUnsignedLongLongMask(x));
  if (PyUnicode_Check(x)) return chain_hash(5, PyUnicode_Type.tp_hash(x));
  if (PyFunction_Check(x)) return reinterpret_cast<uintptr_t>(PyFunction_GET_CODE(x));
  if (PyCFunction_Check(x))
    return reinterpret_cast<uintptr_t>(reinterpret_cast<PyCFunctionObject*>(x)->m_ml);
  if (PyType_Check(x) || PyModule_Check(x)) return reinterpret_cast<uintptr_t>(x);
  uint64_t hash = std::hash<std::string_view>()(Py_TYPE(x)->tp_name);
  if (PyAnySet_Check(x)) return chain_hash(hash, PySet_GET_SIZE(x));
  if (PyList_Check(x) || PyTuple_Check(x)) {
    const Py_ssize_t count = PySequence_Fast_GET_SIZE(x);
    for (Py_ssize_t i = 0; depth < kDeepest && i < std::min(count, kMostItems); ++i)
      hash = chain_hash(hash, hash_of(PySequence_Fast_GET_ITEM(x, count - 1 - i), depth + 1));
    return chain_hash(hash, count);
  }
  if (is_table(x)) {
    PyObject* value = nullptr;
    Py_ssize_t place = 0;
    while (depth < kDeepest && place < kMostItems && PyDict_Next(x, &place, nullptr, &value))
      hash = chain_hash(hash, hash_of(value, depth + 1));
    return chain_hash(hash, PyDict_GET_SIZE(x));
  }
  if (depth + 1 >= kDeepest || Py_TYPE(x)->tp_dictoffset == 0) return hash;
  const auto attributes = py::reinterpret_steal<py::object>(PyObject_GenericGetDict(x, nullptr));
  if (!attributes) throw py::error_already_set();
  return chain_hash(hash, hash_of(attributes.ptr(), kDeepest - 1));
}

}  // namespace

// The finalizer of SplitMix64.
uint64_t chain_hash(uint64_t seed, uint64_t value) {
  uint64_t x = seed * 0xff51afd7ed558ccdULL + value + 0x9e3779b97f4a7c15ULL;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31U);
}

uint64_t hash_of_variables(PyFrameObject* frame, const py::handle& names) {
  uint64_t hash = 0;
  for (const auto& [name, index] : names.cast<py::dict>()) {
    PyObject* value = frame_slot(frame, index.cast<size_t>());
    if (value && PyCell_Check(value)) value = PyCell_GET(value);
    hash = chain_hash(hash, value ? hash_of(value, 0) : 0);
  }
  return hash;
}

}  // namespace symport
