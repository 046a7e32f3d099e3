// The loop that the extension and the operator library share.
#pragma once

#include <cstdint>

// For each row of x, a sum that forgets: its value at each step, and at the last.
inline void decay(const float* x, int64_t rows, int64_t steps, float rate, float* sums,
                  float* last) {
  for (int64_t row = 0; row < rows; ++row) {
    float sum = 0;
    for (int64_t i = row * steps; i < (row + 1) * steps; ++i) sums[i] = sum = rate * sum + x[i];
    last[row] = sum;
  }
}
