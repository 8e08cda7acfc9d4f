#include "contract/caches.h"

#include <algorithm>
#include <cstdlib>

#include "os/caches.h"

namespace tilewright::detail {
namespace {

// An emulator may claim 4 MB of L2 for any CPU, and a larger one is always shared by a cluster of cores.
constexpr Caches kLeast = {16 << 10, 128 << 10};
constexpr Caches kMost = {128 << 10, 2 << 20};

std::uint64_t in_one_word(Caches caches) { return std::uint64_t{caches.l2} << 32 | caches.l1; }

/// Reads a number with K or M after it, and moves `text` past them. 0 if there is none.
std::uint32_t read_size(const char*& text) {
  char* end = nullptr;
  const long number = std::strtol(text, &end, 10);
  const int shift = *end == 'K' || *end == 'k' ? 10 : *end == 'M' || *end == 'm' ? 20 : 0;
  if (shift == 0 || number <= 0 || number > INT32_MAX >> shift) return 0;
  text = end + 1;
  return static_cast<std::uint32_t>(number) << shift;
}

}  // namespace

constinit std::atomic<std::uint64_t> cached_cpu_caches{0};

Caches believable(Caches reported) {
  return {reported.l1 == 0 ? kUsualCaches.l1 : std::clamp(reported.l1, kLeast.l1, kMost.l1),
          reported.l2 == 0 ? kUsualCaches.l2 : std::clamp(reported.l2, kLeast.l2, kMost.l2)};
}

Caches parse_caches(const char* text) {
  if (text == nullptr) return {};
  const std::uint32_t l1 = read_size(text);
  if (l1 == 0 || *text++ != ',') return {};
  const std::uint32_t l2 = read_size(text);
  return l2 != 0 && *text == '\0' ? Caches{l1, l2} : Caches{};
}

void set_cpu_caches(Caches caches) {
  cached_cpu_caches.store(in_one_word(caches), std::memory_order_relaxed);
}

Caches detect_cpu_caches() {
  const Caches given = parse_caches(std::getenv("TILEWRIGHT_CACHES"));
  // Two threads on different kinds of core must end with one answer.
  std::uint64_t known = 0;
  cached_cpu_caches.compare_exchange_strong(
      known, in_one_word(believable(given.l1 != 0 ? given : os::reported_caches())),
      std::memory_order_relaxed);
  return cpu_caches();
}

}  // namespace tilewright::detail
