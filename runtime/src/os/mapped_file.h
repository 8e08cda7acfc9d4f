// The bytes of a file, for reading.
#pragma once

#include <cstddef>

#include "tilewright/status.h"

namespace tilewright::detail::os {

/// Maps the file, or reads it where the system cannot map. Either way the bytes start on a cache line.
class MappedFile {
 public:
  MappedFile() = default;
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  /// Call once. A refusal gives the cause, and leaves it to the caller to name the file.
  Status open(const char* path);

  const void* data() const { return data_; }
  std::size_t size() const { return size_; }

 private:
  Status open(int descriptor);
  Status load(int descriptor);

  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace tilewright::detail::os
