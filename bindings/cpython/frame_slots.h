#pragma once

#include <Python.h>

namespace symport {

// A variable of a running frame, or a value that is known to be on its stack; null if it is unset.
PyObject* frame_slot(PyFrameObject* frame, size_t index);

}  // namespace symport
