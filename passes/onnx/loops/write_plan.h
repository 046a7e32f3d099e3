// Decides whether, and how, the writes to a carried buffer can wait until after the loop.
#pragma once

#include "ir/builder.h"
#include "passes/onnx/loops/accesses.h"

namespace symport::loops {

// A window is the part of the buffer that one step writes.
struct Window {
  Access access;
  Dim width;  // no step's window is longer, and this is the same in all of them
};

struct WritePlan {
  enum class Kind : uint8_t {
    Fixed,        // all steps have the same window, which is carried in the buffer's place
    Disjoint,     // no two steps share a place, so each reads what the buffer first held
    Overwriting,  // nothing is read, and the last write to a place wins
    Adding,       // each write adds to what it has read, and nothing else is read
  };

  Kind kind;
  std::vector<Window> windows;  // one for all writes, or else one for each
  // Whether the steps' windows lie end to end, and cover the axis.
  bool tiles_axis = false;
  // Whether a step's index is in range, or else the step raises for certain.
  bool uses_every_index = false;
};

// `g` builds before the loop, and may leave dead nodes there.
std::optional<WritePlan> plan_writes(Builder& g, const Loop& loop, const Shape& buffer,
                                     const Accesses& accesses);

}  // namespace symport::loops
