#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace symport {

// A line of the user's source. The file is empty when it is not known.
struct Location {
  std::string file;
  int line = 0;

  bool operator==(const Location&) const = default;
};

std::string to_string(const Location& location);

// The export cannot go on. The message names the cause and, where there is one, the way out.
class ExportError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An operator, or this use of it, has no translation. Lowering adds the operator and its line.
class Unsupported : public ExportError {
 public:
  using ExportError::ExportError;
};

// The graph and eager PyTorch give different answers.
class Mismatch : public ExportError {
 public:
  using ExportError::ExportError;
};

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> text, Args&&... args) {
  throw ExportError(fmt::format(text, std::forward<Args>(args)...));
}

template <typename... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> text, Args&&... args) {
  throw Unsupported(fmt::format(text, std::forward<Args>(args)...));
}

}  // namespace symport
