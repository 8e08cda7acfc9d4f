// The bytes of a file, for reading.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstring>

#include "tilewright/status.h"

namespace tilewright::detail::os {

/// Maps the file, or reads it where the system cannot map. Either way the bytes start on a cache line.
class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  /// Call once. On Windows, `path` is UTF-8. A refusal gives the cause, and leaves it to the caller to name
  /// the file.
  Status open(const char* path);

  const void* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  static Status cannot_read(int error) {
    return Status::error(error == ENOMEM ? StatusCode::out_of_memory : StatusCode::bad_file,
                         "cannot read it: %s", std::strerror(error));
  }
  static Status not_regular() { return Status::error(StatusCode::bad_file, "it is not a regular file"); }

  Status open(int descriptor);
  Status load(int descriptor);

  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tilewright::detail::os
