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
  using Path = std::filesystem::path;

  // Follows links. A device or a pipe is written directly.
  explicit StagedFile(const Path& destination);
  // Replaces the very name `target`. It is written at `temporary`, or beside the target if that is
  // empty. It is open to nobody who may not read both the old file and `peer`, where they exist.
  StagedFile(Path target, Path temporary, const Path& peer);
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  const Path& temporary() const { return temporary_; }

  void write(std::span<const std::byte> bytes);
  // Ends the writing. Whatever can fail for lack of space has failed by the time that this returns.
  void close();
  // Waits until the bytes are on the disk.
  void sync();
  // Waits for the disk only if there is an old file to lose.
  void commit();
  // The bare change of name, for a caller that does the waiting.
  void rename();
  // Leaves the file where it is.
  void keep() { temporary_.clear(); }

 private:
  void create(const Path& peer);
  void write_through(std::span<const std::byte> bytes);

  Path target_;
  Path temporary_;  // empty for a device or a pipe, and after commit()
  int descriptor_ = -1;
  std::vector<std::byte> buffer_;
  bool will_sync_ = false;
  size_t unsent_ = 0;  // bytes since the disk was last told to start
};

}  // namespace symport
