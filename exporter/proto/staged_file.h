#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

namespace symport {

// A file that is written under a temporary name, and replaces its destination only on commit().
// One that is dropped before that leaves nothing behind. Errors are filesystem_errors that name
// the destination.
class StagedFile {
 public:
  explicit StagedFile(std::filesystem::path destination);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  void write(std::span<const std::byte> bytes);
  // Whatever can fail for lack of space has failed by the time that this returns.
  void close();
  void commit();

 private:
  void write_through(std::span<const std::byte> bytes);
  [[noreturn]] void raise(int code) const;

  std::filesystem::path destination_;
  std::filesystem::path target_;     // the destination, with symbolic links followed
  std::filesystem::path temporary_;  // empty for a device or a pipe, which is written directly
  int descriptor_ = -1;
  std::vector<std::byte> buffer_;
};

}  // namespace symport
