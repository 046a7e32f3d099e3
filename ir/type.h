#pragma once

#include <string>
#include <vector>

#include "ir/dim.h"
#include "ir/dtype.h"

namespace symport {

struct Type {
  DType dtype = DType::Undefined;
  Shape shape;
  bool has_shape = true;  // false when not even the rank is known
  // A sequence of tensors. `shape` is that of its elements, with kVaries where they may differ.
  bool is_sequence = false;

  static constexpr int64_t kVaries = -1;

  static Type unknown(DType dtype = DType::Undefined) { return {dtype, {}, false}; }

  bool is_known_tensor() const { return dtype != DType::Undefined && has_shape && !is_sequence; }
  bool operator==(const Type&) const = default;
};

using Types = std::vector<Type>;

// Such as "float32[batch, 4]".
std::string to_string(const Type& type);

// A negative axis counts from the end. Raises if it is out of range.
int64_t normalize_axis(int64_t axis, int64_t rank);

}  // namespace symport
