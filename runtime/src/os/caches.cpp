#include "os/caches.h"

#include <algorithm>
#include <initializer_list>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__APPLE__)
#include "os/apple.h"
#elif !defined(__wasm__)
#include <sched.h>

#include <bit>
#include <cstdio>
#include <cstdlib>

#include "os/small_file.h"
#endif

namespace tilewright::detail::os {
namespace {

/// One of the caches that a core lists.
struct Cache {
  unsigned level = 0;  // 0 past the end of the list
  bool holds_data = false;
  std::uint32_t bytes = 0;
  unsigned threads = 1;  // that share it
};

#if defined(__x86_64__)

Cache describe_cache(unsigned index) {
  constexpr unsigned kIntelLeaf = 4;
  constexpr unsigned kAmdLeaf = 0x8000001d;
  constexpr unsigned kInstructions = 2;
  // The two have one format, and each vendor leaves the other's empty.
  for (const unsigned leaf : {kIntelLeaf, kAmdLeaf}) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    __get_cpuid_count(leaf, index, &eax, &ebx, &ecx, &edx);
    const unsigned type = eax & 0x1f;
    if (type == 0) continue;
    const unsigned ways = (ebx >> 22) + 1;
    const unsigned partitions = (ebx >> 12 & 0x3ff) + 1;
    const unsigned line = (ebx & 0xfff) + 1;
    return {eax >> 5 & 7, type != kInstructions, ways * partitions * line * (ecx + 1),
            (eax >> 14 & 0xfff) + 1};
  }
  return {};
}

#elif defined(__APPLE__)

/// Those of the fast cores, which do most of the work.
Cache describe_cache(unsigned index) {
  if (index == 0) return {1, true, sysctl_number("hw.perflevel0.l1dcachesize")};
  return {2, true, sysctl_number("hw.perflevel0.l2cachesize"), sysctl_number("hw.perflevel0.cpusperl2")};
}

#elif !defined(__wasm__)

Cache describe_cache(unsigned index) {
  char text[320];
  const auto fact = [&, cpu = std::max(sched_getcpu(), 0)](const char* name) {
    char path[96];
    std::snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/cache/index%u/%s", cpu, index, name);
    read_small_file(path, text);
    return text;
  };
  Cache cache = {static_cast<unsigned>(std::strtoul(fact("level"), nullptr, 10)), *fact("type") != 'I',
                 static_cast<std::uint32_t>(std::strtoul(fact("size"), nullptr, 10) << 10), 0};
  // The mask is hexadecimal words with commas between them.
  for (char* word = fact("shared_cpu_map");; ++word) {
    cache.threads += std::popcount(std::strtoul(word, &word, 16));
    if (*word != ',') return cache;
  }
}

#else

Cache describe_cache(unsigned /*index*/) { return {}; }

#endif

}  // namespace

Caches reported_caches() {
  // The list begins with the two parts of L1, and L2.
  Cache by_level[3];
  for (unsigned index = 0; index < 3; ++index) {
    if (const Cache cache = describe_cache(index); cache.holds_data && cache.level < 3)
      by_level[cache.level] = cache;
  }
  // The threads that share L1 are one core.
  const unsigned cores = by_level[2].threads / std::max(by_level[1].threads, 1U);
  return {by_level[1].bytes, by_level[2].bytes / std::max(cores, 1U)};
}

}  // namespace tilewright::detail::os
