#pragma once

#include <cstdint>

namespace symport {

// While it lives, this thread's reference kernels draw the numbers that follow from the seed.
class SeededDraws {
 public:
  explicit SeededDraws(uint64_t seed);
  SeededDraws(const SeededDraws&) = delete;
  SeededDraws& operator=(const SeededDraws&) = delete;
  ~SeededDraws();
};

}  // namespace symport
