// What a Python program knows at some point, apart from its tensors.
#pragma once

#include "bindings/bindings.h"

namespace symport {

// Every bit of the result depends on every bit of both, and on their order.
uint64_t chain_hash(uint64_t seed, uint64_t value);

// Of the frame's variables, which come as a dict of their slots. All tensors are alike to it, and
// all traced numbers.
uint64_t hash_of_variables(PyFrameObject* frame, const py::handle& names);

}  // namespace symport
