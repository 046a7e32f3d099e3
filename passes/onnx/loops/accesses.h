// What the steps of a loop do with a carried buffer.
#pragma once

#include <optional>
#include <unordered_set>

#include "passes/onnx/loops/control_flow.h"

namespace symport::loops {

// The places along one axis that a node reads or writes, with all of the other axes.
struct Access {
  int64_t axis = 0;
  Dim length;
  // As the model gave them, so either may be negative or out of range. No start: a list of indices.
  std::optional<Dim> start = {};
  std::optional<Dim> end = {};  // of a slice. A write may have none that is known.
  bool is_index = false;        // out of range it raises, where a slice is clamped
  bool drops_axis = false;      // of what is read or written

  // For a write: the input that holds the new elements, and the list of indices if it has one.
  size_t source = 0;
  Value indices = {};

  bool has_places_of(const Access& other) const {
    return axis == other.axis && start && start == other.start && length == other.length;
  }
};

struct Accesses {
  // The buffer as each write, If and inner loop leaves it.
  std::unordered_set<Value> versions;
  std::vector<std::pair<Node*, Access>> writes;  // in the order of the graph
  std::vector<std::pair<Node*, Access>> reads;   // of elements, and not only of the shape
  std::vector<Access> slices;                    // also those of which only the shape is read
  bool crosses_inner_loop = false;
};

// Nothing unless the body only reads parts of the buffer, writes parts of it and passes it on.
std::optional<Accesses> find_accesses(const Loop& loop, size_t carried);

// The version of the buffer that a write starts from.
Value written_version(const Node& write, const Access& access);

// A scatter along a later axis takes its source with that axis put back. Absent if this is not so.
Value before_unsqueeze(Value source, int64_t axis);

// The nodes that use the value's elements, past any Identity.
std::vector<Use> element_uses(Value value);

}  // namespace symport::loops
