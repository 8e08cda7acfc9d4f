// Chooses among the instruction sets of isa_table.h: for any CPU, given its features, and for this one.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "contract/isa_table.h"
#include "tilewright/status.h"

namespace tilewright::detail {

constexpr const IsaRow& row_of(Isa isa) { return kIsas[static_cast<int>(isa)]; }
constexpr const char* name_of(Isa isa) { return row_of(isa).name; }

/// The instruction set that `isa` extends, directly or through others; or `isa` if it is no extension.
constexpr Isa root_of(Isa isa) { return row_of(isa).base == isa ? isa : root_of(row_of(isa).base); }

/// One bit for each Isa.
using IsaSet = std::uint32_t;

/// Every call tests these, so they stand apart from the rows, in one cache line.
inline constexpr auto kIsaBits = [] {
  std::array<IsaSet, std::size(kIsas)> bits = {};
  for (const IsaRow& row : kIsas) bits[static_cast<int>(row.isa)] = IsaSet{1} << row.bit;
  return bits;
}();

constexpr IsaSet bit_of(Isa isa) { return kIsaBits[static_cast<int>(isa)]; }
constexpr bool contains(IsaSet set, Isa isa) { return (set & bit_of(isa)) != 0; }

// ---- Any CPU ----

/// The instruction sets that a CPU with these features can run.
IsaSet runnable_isas(Architecture architecture, const Features& features);

/// The instruction sets that a value of TILEWRIGHT_ISA allows: those that the least CPU for that name could
/// run. Null and "" allow all, "generic" allows the baseline, and an unknown name allows none.
IsaSet allowed_isas(Architecture architecture, const char* cap);

/// The preferred one, or null if the set is empty.
const IsaRow* best_isa(IsaSet set);

// ---- This CPU ----

inline constexpr Architecture kThisArchitecture =
#if defined(__x86_64__)
    Architecture::x86_64;
#elif defined(__aarch64__)
    Architecture::arm_64;
#elif defined(__riscv)
    Architecture::riscv_64;
#elif defined(__wasm__)
    Architecture::wasm_32;
#else
#error "tilewright has no kernels for this architecture"
#endif

/// Those whose every instruction the CPU has and whose registers the OS saves.
IsaSet hardware_isas();

/// The same, under a value of TILEWRIGHT_ISA.
inline IsaSet capped_hardware_isas(const char* cap) {
  return hardware_isas() & allowed_isas(kThisArchitecture, cap);
}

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
