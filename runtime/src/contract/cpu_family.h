// Families of CPUs whose caches and cores are alike, so that one set of tuned rules suits them all. A family
// only chooses among rules: what may run is decided in isa.h.
#pragma once

#include <atomic>
#include <cstdint>

namespace tilewright::detail {

/// The names that `when.cpu` takes, after the first, which stands for every CPU that has none. Compiled
/// programs hold a family's place in this list, so a new one goes at the end.
#define TILEWRIGHT_CPU_FAMILIES(FAMILY) \
  FAMILY(other)                         \
  FAMILY(zen)                           \
  FAMILY(zen2)                          \
  FAMILY(zen3)                          \
  FAMILY(zen4)                          \
  FAMILY(zen5)                          \
  FAMILY(haswell)                       \
  FAMILY(skylake)                       \
  FAMILY(skylake_server)                \
  FAMILY(ice_lake)                      \
  FAMILY(ice_lake_server)               \
  FAMILY(alder_lake)                    \
  FAMILY(sapphire_rapids)               \
  FAMILY(granite_rapids)                \
  FAMILY(cortex_a53)                    \
  FAMILY(cortex_a55)                    \
  FAMILY(cortex_a72)                    \
  FAMILY(cortex_a76)                    \
  FAMILY(neoverse_n1)                   \
  FAMILY(neoverse_n2)                   \
  FAMILY(neoverse_v1)                   \
  FAMILY(neoverse_v2)                   \
  FAMILY(apple)

#define TILEWRIGHT_ENUMERATOR(name) name,
enum class Cpu : std::uint8_t { TILEWRIGHT_CPU_FAMILIES(TILEWRIGHT_ENUMERATOR) };
#undef TILEWRIGHT_ENUMERATOR

#define TILEWRIGHT_NAME(name) #name,
inline constexpr const char* kCpuNames[] = {TILEWRIGHT_CPU_FAMILIES(TILEWRIGHT_NAME)};
#undef TILEWRIGHT_NAME

constexpr const char* name_of(Cpu cpu) { return kCpuNames[static_cast<int>(cpu)]; }

enum class Vendor : std::uint8_t { other, amd, intel };

/// From eax of cpuid's leaf 1.
Cpu x86_family(Vendor vendor, std::uint32_t signature);
/// From MIDR_EL1.
Cpu arm_family(std::uint64_t midr);

/// Replaces the answer of cpu_family(), for tests.
void set_cpu_family(Cpu cpu);

Cpu detect_cpu_family();
extern std::atomic<int> cached_cpu_family;

/// Where cores differ, that of the core that asks first.
inline Cpu cpu_family() {
  const int cpu = cached_cpu_family.load(std::memory_order_relaxed);
  return cpu >= 0 ? static_cast<Cpu>(cpu) : detect_cpu_family();
}

/// Whether rules that were tuned for `cpu` are used here. Those for `other` are used everywhere.
inline bool suits_this_cpu(Cpu cpu) { return cpu == Cpu::other || cpu == cpu_family(); }

}  // namespace tilewright::detail
