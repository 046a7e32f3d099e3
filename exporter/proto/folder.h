// What replacing a file needs of the folder around it. Errors are filesystem_errors.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

namespace symport {

[[noreturn]] void cannot_write(const std::filesystem::path& path, int code);

// Whether anything has this name, be it a link to nothing.
bool is_taken(const std::filesystem::path& path);

// The absolute name that a write to `destination` creates or replaces, with all links followed.
// Nothing for what has no name to replace, such as a device or a pipe.
std::optional<std::filesystem::path> target_of(const std::filesystem::path& destination);

// Calls `create` with hidden names beside `target`, until it does not fail with EEXIST.
std::filesystem::path create_beside(const std::filesystem::path& target,
                                    const std::function<int(const char*)>& create);

// Whether create_beside() gives such names.
bool is_temporary(const std::filesystem::path& name);

// Waits until the folder's names are on the disk.
void sync_folder(const std::filesystem::path& folder);

// Makes the processes that replace one file take turns. It is on a file of its own, as the caller
// may well hold a lock on the folder or on the model.
class ReplacementLock {
 public:
  explicit ReplacementLock(const std::filesystem::path& target);
  ReplacementLock(const ReplacementLock&) = delete;
  ReplacementLock& operator=(const ReplacementLock&) = delete;
  ~ReplacementLock();

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace symport
