// The sizes of the caches that one core has to itself, which the blocks of a matmul follow.
//
// A shared last level is left out: a virtual machine may report any size for it, and other cores fill it.
#pragma once

#include <atomic>
#include <cstdint>

namespace tilewright::detail {

/// In bytes, of data.
struct Caches {
  std::uint32_t l1 = 0;
  std::uint32_t l2 = 0;

  bool operator==(const Caches&) const = default;
};

/// For a CPU that does not say, and for what a compiler must decide before it knows the CPU.
inline constexpr Caches kUsualCaches = {32 << 10, 512 << 10};

/// `reported`, with a size that is missing made the usual one, and one that no real core has made the nearest
/// that some do.
Caches believable(Caches reported);

/// Reads the value of TILEWRIGHT_CACHES, such as "32K,1M". Anything else, or null, gives sizes of 0.
Caches parse_caches(const char* text);

/// Replaces the answer of cpu_caches(), for tests.
void set_cpu_caches(Caches caches);

Caches detect_cpu_caches();
extern std::atomic<std::uint64_t> cached_cpu_caches;

/// They are found once, so that the size of a workspace never changes. Where cores differ, they are those of
/// the core that asks first.
inline Caches cpu_caches() {
  const std::uint64_t both = cached_cpu_caches.load(std::memory_order_relaxed);
  if (both == 0) [[unlikely]]
    return detect_cpu_caches();
  return {static_cast<std::uint32_t>(both), static_cast<std::uint32_t>(both >> 32)};
}

}  // namespace tilewright::detail
