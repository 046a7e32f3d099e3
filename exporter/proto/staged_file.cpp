#include "exporter/proto/staged_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "exporter/proto/folder.h"

namespace symport {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBufferSize = size_t{64} << 10U;
constexpr size_t kWriteBackSize = size_t{8} << 20U;

// Gives the file the owner, the group and the access list of `model`, as far as this user may.
void copy_access(const fs::path& model, mode_t limit, int descriptor) {
  struct stat old{};
  if (::stat(model.c_str(), &old) != 0) return;
  const bool has_group = ::fchown(descriptor, -1, old.st_gid) == 0;
  constexpr const char* kList = "system.posix_acl_access";
  std::vector<char> list(XATTR_SIZE_MAX);
  const ssize_t size = ::getxattr(model.c_str(), kList, list.data(), list.size());
  if (size > 0) {
    ::fsetxattr(descriptor, kList, list.data(), size, 0);
  } else {
    ::fremovexattr(descriptor, kList);
  }
  // Another group gets no more than everybody had.
  if (!has_group) limit &= ~S_IRWXG | (old.st_mode & S_IRWXO) << 3U;
  ::fchmod(descriptor, old.st_mode & limit & ACCESSPERMS);
  [[maybe_unused]] const int only_root_may = ::fchown(descriptor, old.st_uid, -1);
}

}  // namespace

StagedFile::StagedFile(const Path& destination) : target_(destination) {
  if (const std::optional<Path> target = target_of(destination)) {
    target_ = *target;
    create({});
  } else {
    descriptor_ = ::open(target_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (descriptor_ < 0) cannot_write(target_, errno);
  }
}

StagedFile::StagedFile(Path target, Path temporary, const Path& peer)
    : target_(std::move(target)), temporary_(std::move(temporary)) {
  create(peer);
}

StagedFile::~StagedFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void StagedFile::create(const Path& peer) {
  if (fs::is_directory(target_)) cannot_write(target_, EISDIR);
  const bool replaces = fs::exists(target_);
  // A rename would replace a file that its owner has made read-only.
  if (replaces && ::access(target_.c_str(), W_OK) != 0) cannot_write(target_, errno);
  const bool has_peer = fs::exists(peer);
  will_sync_ = replaces || has_peer;
  const mode_t mode = will_sync_ ? S_IRUSR | S_IWUSR : DEFFILEMODE;
  const auto limit =
      has_peer ? static_cast<mode_t>(fs::status(peer).permissions()) | S_IRWXU : ACCESSPERMS;
  const auto open = [&](const char* path) {
    return descriptor_ = ::open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  };
  if (temporary_.empty()) {
    temporary_ = create_beside(target_, open);
  } else if (open(temporary_.c_str()) < 0) {
    cannot_write(target_, errno);
  }
  if (will_sync_) copy_access(replaces ? target_ : peer, limit, descriptor_);
}

void StagedFile::write(std::span<const std::byte> bytes) {
  if (buffer_.size() + bytes.size() > kBufferSize) {
    write_through(buffer_);
    buffer_.clear();
  }
  if (bytes.size() > kBufferSize) {
    write_through(bytes);
  } else {
    buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
  }
}

void StagedFile::close() {
  write_through(buffer_);
  buffer_.clear();
  // A network file system reports its errors on closing, and sync() needs the file open.
  if (::close(::fcntl(descriptor_, F_DUPFD_CLOEXEC, 0)) != 0) cannot_write(target_, errno);
}

void StagedFile::sync() {
  if (::fsync(descriptor_) != 0 && errno != EINVAL) cannot_write(target_, errno);
}

void StagedFile::commit() {
  close();
  const bool replaces = !temporary_.empty() && is_taken(target_);
  if (replaces) sync();
  rename();
  if (replaces) sync_folder(target_.parent_path());
}

void StagedFile::rename() {
  ::close(std::exchange(descriptor_, -1));
  if (temporary_.empty()) return;
  if (::rename(temporary_.c_str(), target_.c_str()) != 0) cannot_write(target_, errno);
  temporary_.clear();
}

void StagedFile::write_through(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        ::write(descriptor_, bytes.data(), std::min(bytes.size(), kWriteBackSize));
    if (count < 0 && errno != EINTR) cannot_write(target_, errno);
    if (count <= 0) continue;
    bytes = bytes.subspan(count);
    unsent_ += count;
    // The disk works while the export goes on, which leaves sync() little to wait for.
    if (will_sync_ && unsent_ >= kWriteBackSize) {
      ::sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
      unsent_ = 0;
    }
  }
}

}  // namespace symport
