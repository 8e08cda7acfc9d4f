#include "host/open_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace tilewright::host {
namespace {

void require(bool succeeded, const char* failure) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), failure);
}

}  // namespace

MemoryFile::MemoryFile() : descriptor_(memfd_create("tilewright", MFD_CLOEXEC)) {
  require(descriptor_ >= 0, "cannot make a temporary file");
}

MemoryFile::~MemoryFile() { close(descriptor_); }

std::string MemoryFile::path() const { return "/proc/self/fd/" + std::to_string(descriptor_); }

AppendFile::AppendFile(const std::filesystem::path& path)
    : descriptor_(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)) {
  require(descriptor_ >= 0, "cannot write it");
}

AppendFile::~AppendFile() { close(descriptor_); }

// A file system that has no locks counts as a success.
bool AppendFile::try_lock() const {
  return flock(descriptor_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void AppendFile::truncate(std::size_t bytes) const {
  require(ftruncate(descriptor_, static_cast<off_t>(bytes)) == 0, "cannot write it");
}

void AppendFile::append(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written = write(descriptor_, text.data(), text.size());
    require(written >= 0, "cannot write it");
    text.remove_prefix(written);
  }
}

bool AppendFile::is_empty() const noexcept { return lseek(descriptor_, 0, SEEK_END) == 0; }

}  // namespace tilewright::host
