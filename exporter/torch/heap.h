#pragma once

namespace symport {

// A trace leaves small nodes between the model's large tensors, so the holes that these leave are
// seldom used again. This gives them back to the system once the heap has grown enough.
void return_free_memory();

}  // namespace symport
