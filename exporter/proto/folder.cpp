#include "exporter/proto/folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace symport {

namespace fs = std::filesystem;

void cannot_write(const fs::path& path, int code) {
  throw fs::filesystem_error("cannot write", path, std::error_code(code, std::generic_category()));
}

bool is_taken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

std::optional<fs::path> target_of(const fs::path& destination) {
  struct stat old{};
  const bool exists = ::stat(destination.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) cannot_write(destination, errno);
  if (destination.empty()) cannot_write(destination, ENOENT);
  if (!destination.has_filename() || S_ISDIR(old.st_mode)) cannot_write(destination, EISDIR);
  // /dev/fd/3 may be a regular file that has lost its name.
  if (exists && (!S_ISREG(old.st_mode) || old.st_nlink == 0)) return {};
  fs::path target = fs::absolute(destination);
  while (fs::is_symlink(target)) target = target.parent_path() / fs::read_symlink(target);
  return fs::weakly_canonical(target);
}

fs::path create_beside(const fs::path& target, const std::function<int(const char*)>& create) {
  for (size_t attempt = 0;; ++attempt) {
    fs::path path = target.parent_path() / fmt::format(".symport-{}-{}.tmp", ::getpid(), attempt);
    if (create(path.c_str()) >= 0) return path;
    if (errno != EEXIST) cannot_write(target, errno);
  }
}

bool is_temporary(const fs::path& name) {
  return !name.has_parent_path() && name.native().starts_with(".symport-") &&
         name.extension() == ".tmp";
}

void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const int code = descriptor >= 0 && ::fsync(descriptor) == 0 ? 0 : errno;
  if (descriptor >= 0) ::close(descriptor);
  // A folder may be for writing only, and some file systems have nothing to wait for.
  if (code != 0 && code != EACCES && code != EINVAL) cannot_write(folder, code);
}

ReplacementLock::ReplacementLock(const fs::path& target)
    : path_(target.parent_path() /
            fmt::format(".symport-{:x}.lock", fs::hash_value(target.filename()))) {
  while (true) {
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (descriptor_ < 0) cannot_write(path_, errno);
    // A file system without locks is no reason to lose an export.
    while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
    // The process before this one has removed the file that this one waited for.
    struct stat held{};
    struct stat named{};
    ::fstat(descriptor_, &held);
    if (::stat(path_.c_str(), &named) == 0 && named.st_ino == held.st_ino) return;
    ::close(descriptor_);
  }
}

ReplacementLock::~ReplacementLock() {
  ::unlink(path_.c_str());
  ::close(descriptor_);
}

}  // namespace symport
