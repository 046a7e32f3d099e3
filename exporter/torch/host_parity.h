#pragma once

#include <functional>
#include <vector>

namespace symport {

// While it lives, a model on a GPU does what it would on the host: float32 keeps all its bits, an
// index out of range raises, and a backward pass runs in the calling thread, where it is recorded.
class HostParity {
 public:
  HostParity();
  HostParity(const HostParity&) = delete;
  HostParity& operator=(const HostParity&) = delete;
  ~HostParity() { end(); }

  void end();

 private:
  void use_full_precision();

  std::vector<std::function<void()>> undo_;
};

}  // namespace symport
