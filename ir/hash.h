#pragma once

#include <cstddef>

namespace symport {

inline size_t mix_hash(size_t seed, size_t value) {
  return seed ^ (value + 0x9e3779b97f4a7c15ULL + (seed << 6U) + (seed >> 2U));
}

}  // namespace symport
