#pragma once

#include <utility>

namespace symport {

// Sets a variable for as long as it lives.
template <typename T>
class Holding {
 public:
  Holding(T& variable, T value)
      : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() { variable_ = std::move(old_); }

 private:
  T& variable_;
  T old_;
};

}  // namespace symport
