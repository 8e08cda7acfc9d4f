#include "os/mapped_file.h"

#include "os/system.h"

#if !TILEWRIGHT_WINDOWS_LAYER

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#if !defined(__wasm__)
#include <sys/mman.h>
#endif

#include <cerrno>
#include <cstdlib>

#include "contract/basics.h"

namespace tilewright::detail::os {

Status MappedFile::open(const char* path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return cannot_read(errno);
  const Status status = open(descriptor);
  close(descriptor);
  return status;
}

Status MappedFile::open(int descriptor) {
  struct stat about = {};
  if (fstat(descriptor, &about) != 0) return cannot_read(errno);
  if (!S_ISREG(about.st_mode)) return not_regular();
  if (about.st_size > PTRDIFF_MAX) return cannot_read(EFBIG);
  size_ = static_cast<std::size_t>(about.st_size);
  return size_ == 0 ? Status() : load(descriptor);
}

#if defined(__wasm__)

MappedFile::~MappedFile() { std::free(data_); }

Status MappedFile::load(int descriptor) {
  data_ = std::aligned_alloc(kCacheLine, (size_ / kCacheLine + 1) * kCacheLine);
  if (data_ == nullptr) return Status::error(StatusCode::out_of_memory, "cannot allocate %zu bytes", size_);
  for (std::size_t done = 0; done < size_;) {
    const ssize_t count = read(descriptor, static_cast<char*>(data_) + done, size_ - done);
    if (count <= 0) return cannot_read(count == 0 ? EIO : errno);
    done += count;
  }
  return {};
}

#else

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

Status MappedFile::load(int descriptor) {
  void* mapped = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (mapped == MAP_FAILED) return cannot_read(errno);
  data_ = mapped;
  return {};
}

#endif

}  // namespace tilewright::detail::os

#endif
