// The instruction sets, and which of them may run here.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "tilewright/status.h"

namespace tilewright::detail {

/// Within one architecture, each needs everything that those before it need.
enum class Isa : std::uint8_t {
  generic,
  sse2,
  avx2,
  avx512,
  avx512_vnni,
  avx512_bf16,
  neon,
  neon_dotprod,
  rvv,
  simd128,
};

inline constexpr const char* kIsaNames[] = {"generic",     "sse2", "avx2",         "avx512", "avx512_vnni",
                                            "avx512_bf16", "neon", "neon_dotprod", "rvv",    "simd128"};

constexpr const char* name_of(Isa isa) { return kIsaNames[static_cast<int>(isa)]; }

/// One bit for each Isa.
using IsaSet = std::uint32_t;

constexpr IsaSet bit_of(Isa isa) { return IsaSet{1} << static_cast<int>(isa); }
constexpr bool contains(IsaSet set, Isa isa) { return (set & bit_of(isa)) != 0; }

/// The instruction sets of the architecture that this code is compiled for, from the baseline up.
std::span<const Isa> architecture_isas();

/// Those whose every instruction the CPU has and whose registers the OS saves.
IsaSet hardware_isas();

/// What is left of `set` under a value of TILEWRIGHT_ISA. "generic" means the baseline, and an unknown name
/// leaves nothing.
IsaSet cap_isas(IsaSet set, const char* cap);

/// Replaces the answer of usable_isas(), for tests, tuning and callers that cannot report a bad cap.
void set_usable_isas(IsaSet set);

IsaSet detect_usable_isas();
extern std::atomic<IsaSet> cached_usable_isas;

/// The hardware's instruction sets under TILEWRIGHT_ISA. Empty if that variable is not valid.
inline IsaSet usable_isas() {
  const IsaSet set = cached_usable_isas.load(std::memory_order_relaxed);
  return set != 0 ? set : detect_usable_isas();
}

/// The refusal for a call that has no kernels for any usable instruction set.
Status no_usable_isa(const char* operation);

}  // namespace tilewright::detail
