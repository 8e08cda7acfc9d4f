#include "cpu/isa.h"

#include <strings.h>

#include <cstdio>
#include <cstdlib>

#include "tilewright/context.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) || defined(__riscv)
#include <sys/auxv.h>
#endif

namespace tilewright::detail {
namespace {

#if defined(__x86_64__)
constexpr Isa kArchitecture[] = {Isa::sse2, Isa::avx2, Isa::avx512, Isa::avx512_vnni, Isa::avx512_bf16};

/// Halide compiles "avx2" for Haswell, so it may use these too. Not every compiler's builtin knows them.
bool has_haswell_extras() {
  unsigned a = 0, b = 0, basic = 0, extended = 0, d = 0;
  __get_cpuid(1, &a, &b, &basic, &d);
  __get_cpuid(0x80000001, &a, &b, &extended, &d);
  return (basic & bit_F16C) != 0 && (basic & bit_MOVBE) != 0 && (extended & bit_LZCNT) != 0;
}

/// Whether the CPU has what `isa` adds to the one before it. The builtin asks the OS about registers too.
bool has_additions_of(Isa isa) {
  __builtin_cpu_init();
  switch (isa) {
    case Isa::avx2:
      return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") && has_haswell_extras();
    case Isa::avx512:
      return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
             __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
             __builtin_cpu_supports("avx512vl");
    case Isa::avx512_vnni: return __builtin_cpu_supports("avx512vnni");
    case Isa::avx512_bf16: return __builtin_cpu_supports("avx512bf16");
    default: return true;
  }
}
#elif defined(__aarch64__)
constexpr Isa kArchitecture[] = {Isa::neon, Isa::neon_dotprod};
bool has_additions_of(Isa isa) { return isa == Isa::neon || (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#elif defined(__riscv)
constexpr Isa kArchitecture[] = {Isa::generic, Isa::rvv};
bool has_additions_of(Isa isa) {
  return isa == Isa::generic || (getauxval(AT_HWCAP) >> ('V' - 'A') & 1) != 0;
}
#elif defined(__wasm__)
constexpr Isa kArchitecture[] = {Isa::simd128};
bool has_additions_of(Isa) { return true; }
#else
#error "tilewright has no kernels for this architecture"
#endif

const char* requested_cap() { return std::getenv("TILEWRIGHT_ISA"); }

}  // namespace

std::atomic<IsaSet> cached_usable_isas{0};

std::span<const Isa> architecture_isas() { return kArchitecture; }

IsaSet hardware_isas() {
  IsaSet set = 0;
  for (const Isa isa : kArchitecture) {
    if (!has_additions_of(isa)) break;
    set |= bit_of(isa);
  }
  return set;
}

IsaSet cap_isas(IsaSet set, const char* cap) {
  if (cap == nullptr || *cap == '\0') return set;
  IsaSet allowed = 0;
  for (const Isa isa : kArchitecture) {
    allowed |= bit_of(isa);
    if (strcasecmp(cap, name_of(isa)) == 0 || strcasecmp(cap, name_of(Isa::generic)) == 0)
      return set & allowed;
  }
  return 0;
}

void set_usable_isas(IsaSet set) { cached_usable_isas.store(set, std::memory_order_relaxed); }

IsaSet detect_usable_isas() {
  const IsaSet set = cap_isas(hardware_isas(), requested_cap());
  set_usable_isas(set);
  return set;
}

Status no_usable_isa(const char* operation) {
  if (usable_isas() != 0) {
    return Status::error(StatusCode::unsupported, "%s: this build has no kernels for %s or below", operation,
                         instruction_set());
  }
  char names[96] = "generic";
  std::size_t used = sizeof "generic" - 1;
  for (const Isa isa : kArchitecture) {
    if (isa != Isa::generic) used += std::snprintf(names + used, sizeof names - used, ", %s", name_of(isa));
  }
  return Status::error(StatusCode::invalid_argument, "%s: TILEWRIGHT_ISA is \"%.40s\" but must be one of %s",
                       operation, requested_cap(), names);
}

}  // namespace tilewright::detail

const char* tilewright::instruction_set() noexcept {
  const char* best = "none";
  for (const detail::Isa isa : detail::architecture_isas()) {
    if (detail::contains(detail::usable_isas(), isa)) best = detail::name_of(isa);
  }
  return best;
}
