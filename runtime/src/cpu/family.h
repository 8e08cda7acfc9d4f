// Families of CPUs whose caches and cores are alike, so that one set of tuned rules suits them all. A family
// only chooses among rules: what may run is decided in isa.h.
#pragma once

#include <atomic>
#include <cstdint>

namespace tilewright::detail {

/// The names that `when.cpu` takes, after the first, which stands for every CPU that has none.
inline constexpr const char* kCpuNames[] = {"other",
                                            "zen",
                                            "zen2",
                                            "zen3",
                                            "zen4",
                                            "zen5",
                                            "haswell",
                                            "skylake",
                                            "skylake_server",
                                            "ice_lake",
                                            "ice_lake_server",
                                            "alder_lake",
                                            "sapphire_rapids",
                                            "granite_rapids",
                                            "cortex_a53",
                                            "cortex_a55",
                                            "cortex_a72",
                                            "cortex_a76",
                                            "neoverse_n1",
                                            "neoverse_n2",
                                            "neoverse_v1",
                                            "neoverse_v2",
                                            "apple"};

enum class Cpu : std::uint8_t {
  other,
  zen,
  zen2,
  zen3,
  zen4,
  zen5,
  haswell,
  skylake,
  skylake_server,
  ice_lake,
  ice_lake_server,
  alder_lake,
  sapphire_rapids,
  granite_rapids,
  cortex_a53,
  cortex_a55,
  cortex_a72,
  cortex_a76,
  neoverse_n1,
  neoverse_n2,
  neoverse_v1,
  neoverse_v2,
  apple,
};

static_assert(sizeof kCpuNames / sizeof *kCpuNames == static_cast<int>(Cpu::apple) + 1);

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
