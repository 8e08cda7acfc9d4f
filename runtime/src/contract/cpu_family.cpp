#include "contract/cpu_family.h"

#include "os/cpu.h"

namespace tilewright::detail {
namespace {

Cpu amd_family(unsigned family, unsigned model) {
  const unsigned group = model >> 4;
  if (family == 0x17) return group < 3 ? Cpu::zen : Cpu::zen2;
  if (family == 0x19) return group == 1 || group >= 6 ? Cpu::zen4 : Cpu::zen3;
  return family == 0x1a && group != 5 && group < 8 ? Cpu::zen5 : Cpu::other;
}

Cpu intel_family(unsigned model) {
  struct Models {
    Cpu cpu;
    std::uint8_t numbers[8];
  };
  // A refresh of a core goes with its original: Broadwell, Cascade, Tiger and Raptor Lake, Emerald Rapids.
  static constexpr Models kModels[] = {{Cpu::haswell, {0x3c, 0x3f, 0x45, 0x46, 0x3d, 0x47, 0x4f, 0x56}},
                                       {Cpu::skylake, {0x4e, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6}},
                                       {Cpu::skylake_server, {0x55}},
                                       {Cpu::ice_lake, {0x7d, 0x7e, 0x8c, 0x8d, 0xa7}},
                                       {Cpu::ice_lake_server, {0x6a, 0x6c}},
                                       {Cpu::alder_lake, {0x97, 0x9a, 0xb7, 0xba, 0xbf}},
                                       {Cpu::sapphire_rapids, {0x8f, 0xcf}},
                                       {Cpu::granite_rapids, {0xad, 0xae}}};
  for (const Models& models : kModels) {
    for (const unsigned number : models.numbers) {
      if (number == model && number != 0) return models.cpu;
    }
  }
  return Cpu::other;
}

}  // namespace

std::atomic<int> cached_cpu_family{-1};

Cpu x86_family(Vendor vendor, std::uint32_t signature) {
  const unsigned family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
  const unsigned model = (signature >> 4 & 0xf) | (signature >> 12 & 0xf0);
  if (vendor == Vendor::amd) return amd_family(family, model);
  return vendor == Vendor::intel && family == 6 ? intel_family(model) : Cpu::other;
}

Cpu arm_family(std::uint64_t midr) {
  const unsigned implementer = midr >> 24 & 0xff;
  if (implementer == 0x61) return Cpu::apple;
  switch (implementer == 0x41 ? midr >> 4 & 0xfff : 0) {
    case 0xd03: return Cpu::cortex_a53;
    case 0xd05: return Cpu::cortex_a55;
    case 0xd08: return Cpu::cortex_a72;
    case 0xd0b: return Cpu::cortex_a76;
    case 0xd0c: return Cpu::neoverse_n1;
    case 0xd49: return Cpu::neoverse_n2;
    case 0xd40: return Cpu::neoverse_v1;
    case 0xd4f: return Cpu::neoverse_v2;
    default: return Cpu::other;
  }
}

void set_cpu_family(Cpu cpu) { cached_cpu_family.store(static_cast<int>(cpu), std::memory_order_relaxed); }

Cpu detect_cpu_family() {
  // Two threads on different kinds of core must end with one answer.
  int known = -1;
  cached_cpu_family.compare_exchange_strong(known, static_cast<int>(os::identify_cpu()),
                                            std::memory_order_relaxed);
  return static_cast<Cpu>(cached_cpu_family.load(std::memory_order_relaxed));
}

}  // namespace tilewright::detail
