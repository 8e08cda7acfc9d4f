#include "os/memory.h"

#include <cstdint>
#include <cstdlib>

#include "contract/basics.h"
#include "os/system.h"
#include "tilewright/packed_rhs.h"

#if TILEWRIGHT_WINDOWS_LAYER
#include <malloc.h>
#endif

namespace tilewright::detail {

void* os::allocate_lines(std::size_t bytes) {
  if (bytes > PTRDIFF_MAX) return nullptr;
  const std::size_t whole_lines = (bytes / kCacheLine + 1) * kCacheLine;
#if TILEWRIGHT_WINDOWS_LAYER
  return _aligned_malloc(whole_lines, kCacheLine);
#else
  return std::aligned_alloc(kCacheLine, whole_lines);
#endif
}

void Free::operator()(const void* memory) const noexcept {
#if TILEWRIGHT_WINDOWS_LAYER
  _aligned_free(const_cast<void*>(memory));
#else
  std::free(const_cast<void*>(memory));
#endif
}

}  // namespace tilewright::detail
