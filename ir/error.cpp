#include "ir/error.h"

namespace symport {

std::string to_string(const Location& location) {
  if (location.file.empty()) return "an unknown line";
  return fmt::format("{}:{}", location.file, location.line);
}

}  // namespace symport
