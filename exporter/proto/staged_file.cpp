#include "exporter/proto/staged_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace symport {
namespace {

constexpr size_t kBufferSize = size_t{64} * 1024;

}  // namespace

StagedFile::StagedFile(std::filesystem::path destination)
    : destination_(std::move(destination)), target_(destination_) {
  struct stat old{};
  const bool exists = ::stat(destination_.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) raise(errno);
  if (!destination_.has_filename()) raise(destination_.empty() ? ENOENT : EISDIR);
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(destination_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) raise(errno);
    return;
  }
  if (exists) {
    // A rename would replace a file that its owner has made read-only.
    if (::access(destination_.c_str(), W_OK) != 0) raise(errno);
    target_ = std::filesystem::canonical(destination_);
  }
  for (size_t attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_ = target_.parent_path() / fmt::format(".symport-{}-{}.tmp", ::getpid(), attempt);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) raise(errno);
  }
  if (exists) ::fchmod(descriptor_, old.st_mode & ACCESSPERMS);
}

StagedFile::~StagedFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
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
  if (::close(std::exchange(descriptor_, -1)) != 0) raise(errno);
}

void StagedFile::commit() {
  if (!temporary_.empty() && ::rename(temporary_.c_str(), target_.c_str()) != 0) raise(errno);
  temporary_.clear();
}

void StagedFile::write_through(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) raise(errno);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void StagedFile::raise(int code) const {
  throw std::filesystem::filesystem_error("cannot write", destination_,
                                          std::error_code(code, std::generic_category()));
}

}  // namespace symport
