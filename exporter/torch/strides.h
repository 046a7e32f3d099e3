#pragma once

#include <optional>

#include "ir/tensor.h"

namespace symport {

// Which places of a memory a tensor has.
struct Strided {
  Ints sizes;
  Ints strides;
  int64_t offset = 0;

  bool is_within(int64_t places) const;
};

// The same window, if the tensor were contiguous and alone in its memory. There is none where the
// window has a place that the tensor lacks, or cuts across its axes.
std::optional<Strided> as_if_contiguous(const Strided& window, const Strided& tensor);

}  // namespace symport
