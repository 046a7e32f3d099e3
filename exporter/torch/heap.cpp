#include "exporter/torch/heap.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

namespace symport {

void return_free_memory() {
#ifdef __GLIBC__
  constexpr uintptr_t kGrowth = 24 << 20;
  const auto end = reinterpret_cast<uintptr_t>(sbrk(0));
  thread_local uintptr_t last_end = end;
  last_end = std::min(last_end, end);
  if (end - last_end < kGrowth) return;
  malloc_trim(0);
  last_end = reinterpret_cast<uintptr_t>(sbrk(0));
#endif
}

}  // namespace symport
