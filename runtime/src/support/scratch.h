// The scratch memory of one call: the caller's workspace if there is one, and otherwise the library's.
#pragma once

#include <cstddef>

#include "contract/basics.h"
#include "tilewright/context.h"
#include "tilewright/status.h"

namespace tilewright::detail {

/// The workspace that a caller must supply so that `bytes` aligned bytes fit in it.
constexpr int64_t workspace_for(int64_t bytes) { return bytes == 0 ? 0 : bytes + kCacheLine - 1; }

/// The library keeps a few freed buffers, since fresh pages would cost more than packing into them does.
class Scratch {
 public:
  Scratch() = default;
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  /// Call once. On success data() is aligned to a cache line.
  Status acquire(const char* operation, const Context& context, int64_t bytes);
  std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  struct OwnedBuffer* owned_ = nullptr;
};

/// Frees the buffers that are kept for later calls.
void release_kept_scratch();

}  // namespace tilewright::detail
