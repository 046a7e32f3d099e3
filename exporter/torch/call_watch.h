#pragma once

#include <cstdint>
#include <functional>

namespace at {
struct RecordFunction;
}

namespace symport {

// Sees each operator that this thread calls while it lives, also inside composites and kernels,
// and changes nothing about how they run. Only the innermost watch is told.
class CallWatch {
 public:
  using Observer = std::function<void(const at::RecordFunction&)>;

  // A call has its inputs for `before`, and its outputs for `after`.
  explicit CallWatch(Observer before, Observer after = {});
  CallWatch(const CallWatch&) = delete;
  CallWatch& operator=(const CallWatch&) = delete;
  ~CallWatch();

 private:
  Observer before_;
  Observer after_;
  CallWatch* outer_;
  uint64_t callback_;
};

}  // namespace symport
