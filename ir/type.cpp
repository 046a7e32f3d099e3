#include "ir/type.h"

#include "ir/error.h"

namespace symport {

std::string to_string(const Type& type) {
  if (type.dtype == DType::Undefined && !type.has_shape && !type.is_sequence) return "?";
  const std::string tensor =
      fmt::format("{}{}", name_of(type.dtype), type.has_shape ? to_string(type.shape) : "[*]");
  return type.is_sequence ? fmt::format("sequence<{}>", tensor) : tensor;
}

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace symport
