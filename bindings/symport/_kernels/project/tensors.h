// What a kernel takes. `symport kernels` writes this file anew each time.
#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

using Sizes = std::vector<int64_t>;

// The bits of a number that C++ has no type for.
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// The elements lie in row-major order, without gaps.
template <typename Element>
struct Input {
  const Element* data;
  Sizes sizes;

  int64_t count() const {
    return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
  }
};

// A size of -1 is one that only the kernel knows. It then calls `allocate`, which sets `data`.
template <typename Element>
struct Output {
  Element* data;
  Sizes sizes;
  std::function<void*(const Sizes&)> memory;

  void allocate(const Sizes& all) {
    data = static_cast<Element*>(memory(all));
    sizes = all;
  }
};
