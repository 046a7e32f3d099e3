#pragma once

#include <string>
#include <unordered_map>

namespace symport {

// Hands out names, each once.
class NamePool {
 public:
  // False if the name is taken already.
  bool reserve(const std::string& name) { return last_suffix_.emplace(name, 0).second; }

  // `wanted` itself if it is free, and otherwise with a number after it.
  std::string unique(const std::string& wanted) {
    std::string name = wanted;
    while (!reserve(name)) name = wanted + "_" + std::to_string(++last_suffix_[wanted]);
    return name;
  }

 private:
  std::unordered_map<std::string, size_t> last_suffix_;
};

}  // namespace symport
