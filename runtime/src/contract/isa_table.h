// The table of instruction sets, and of the CPU features that they need. docs/extending.md says how to add
// one.
//
// An instruction set is a name under which kernels are compiled and chosen. It belongs to an architecture,
// and is the same under every operating system. The build reads the first four fields of each row from this
// text.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace tilewright::detail {

enum class Architecture : std::uint8_t { x86_64, arm_64, riscv_64, wasm_32 };

/// A word in which a CPU or its operating system reports features. os/cpu.h reads them.
enum class FeatureWord : std::uint8_t {
  cpuid_1_ecx,
  cpuid_7_ebx,
  cpuid_7_ecx,
  cpuid_7_edx,
  cpuid_7_1_eax,
  cpuid_80000001_ecx,
  xcr0,  // the registers that the operating system saves when it switches threads
  arm_hwcap,
  arm_hwcap2,
  riscv_hwcap,
  riscv_vtype,         // what the vector unit keeps of a setting that only version 1.0 has
  riscv_vector_bytes,  // every power of two that a vector register has at least
  count
};

/// One thing that a CPU may have. No feature implies another, so a row of kIsas lists all that it needs.
struct Feature {
  FeatureWord word;
  int bit;
};

namespace feature {
using enum FeatureWord;
inline constexpr Feature fma = {cpuid_1_ecx, 12};
inline constexpr Feature movbe = {cpuid_1_ecx, 22};
inline constexpr Feature avx = {cpuid_1_ecx, 28};
inline constexpr Feature f16c = {cpuid_1_ecx, 29};
inline constexpr Feature bmi = {cpuid_7_ebx, 3};
inline constexpr Feature avx2 = {cpuid_7_ebx, 5};
inline constexpr Feature bmi2 = {cpuid_7_ebx, 8};
inline constexpr Feature avx512f = {cpuid_7_ebx, 16};
inline constexpr Feature avx512dq = {cpuid_7_ebx, 17};
inline constexpr Feature avx512cd = {cpuid_7_ebx, 28};
inline constexpr Feature avx512bw = {cpuid_7_ebx, 30};
inline constexpr Feature avx512vl = {cpuid_7_ebx, 31};
inline constexpr Feature avx512_vnni = {cpuid_7_ecx, 11};
inline constexpr Feature avx512_bf16 = {cpuid_7_1_eax, 5};
inline constexpr Feature lzcnt = {cpuid_80000001_ecx, 5};
inline constexpr Feature saves_xmm = {xcr0, 1};
inline constexpr Feature saves_ymm = {xcr0, 2};
inline constexpr Feature saves_masks = {xcr0, 5};
inline constexpr Feature saves_zmm_0_to_15 = {xcr0, 6};
inline constexpr Feature saves_zmm_16_to_31 = {xcr0, 7};
inline constexpr Feature rdm = {arm_hwcap, 12};
inline constexpr Feature fcma = {arm_hwcap, 14};
inline constexpr Feature dotprod = {arm_hwcap, 20};
inline constexpr Feature i8mm = {arm_hwcap2, 13};
inline constexpr Feature vector = {riscv_hwcap, 'V' - 'A'};
inline constexpr Feature vector_1_0 = {riscv_vtype, 7};  // "mask agnostic"
inline constexpr Feature vector_256 = {riscv_vector_bytes, 5};
}  // namespace feature

/// A set of features: all that a CPU reports, or all that an instruction set needs.
struct Features {
  constexpr Features with(std::initializer_list<Feature> more) const {
    Features all = *this;
    for (const Feature one : more) all[one.word] |= std::uint32_t{1} << one.bit;
    return all;
  }
  constexpr bool has(Feature one) const { return (words[static_cast<int>(one.word)] >> one.bit & 1) != 0; }
  constexpr bool includes(const Features& other) const {
    for (int i = 0; i < kWords; ++i) {
      if ((other.words[i] & ~words[i]) != 0) return false;
    }
    return true;
  }
  constexpr std::uint32_t& operator[](FeatureWord word) { return words[static_cast<int>(word)]; }

  static constexpr int kWords = static_cast<int>(FeatureWord::count);
  std::uint32_t words[kWords] = {};
};

/// Halide compiles AVX2 for Haswell, so a kernel may use anything that Haswell has.
inline constexpr Features kHaswell =
    Features().with({feature::avx, feature::avx2, feature::fma, feature::f16c, feature::bmi, feature::bmi2,
                     feature::lzcnt, feature::movbe, feature::saves_xmm, feature::saves_ymm});
inline constexpr Features kSkylakeServer = kHaswell.with(
    {feature::avx512f, feature::avx512cd, feature::avx512bw, feature::avx512dq, feature::avx512vl,
     feature::saves_masks, feature::saves_zmm_0_to_15, feature::saves_zmm_16_to_31});

/// What the generators may ask about an instruction set, as bits. They never ask for its name.
enum Capability : unsigned {
  /// Loads and stores take a mask, for elements of every size.
  kMasksAnyElement = 1U << 0,
  /// A multiply-add can take one operand from a lane of a register.
  kMultipliesByLane = 1U << 1,
  /// One instruction multiplies pairs of bf16 and adds them to f32 sums.
  kBf16DotProduct = 1U << 2,
  /// Its Halide features allow more than its CPU features, so the build checks every instruction.
  kHalideAllowsMore = 1U << 3,
  /// It converts f16, but Halide does so only if it may compute in f16 too. So a pass of ours does.
  kF16ConversionsOnly = 1U << 4,
  /// One instruction multiplies four u8 by four i8, and adds them to an i32 sum.
  kMixedByteDotProduct = 1U << 5,
  /// The same for four i8 by four i8.
  kSignedByteDotProduct = 1U << 6,
  /// On some of its CPUs, such as AMD's, a masked store takes as long as a dozen ordinary ones.
  kSlowMaskedStore = 1U << 7,
  /// A store can bypass the caches.
  kStreamingStores = 1U << 8,
  /// One instruction multiplies two u8 by two i8, and adds the products into an i16.
  kBytePairProduct = 1U << 9,
  /// One instruction multiplies a 2x8 matrix of i8 by an 8x2 one, and adds that to a 2x2 matrix of i32 sums.
  kByteMatrixProduct = 1U << 10,
};

/// In the order of kIsas.
enum class Isa : std::uint8_t {
  generic,
  sse2,
  avx2,
  avx512,
  avx512_vnni,
  avx512_bf16,
  neon,
  neon_dotprod,
  neon_i8mm,
  rvv,
  rvv256,
  simd128,
};

struct IsaRow {
  Isa isa;
  const char* name;
  Architecture architecture;
  /// The instruction set that this one extends, or itself. An extension has matmul rules only for the types
  /// that it speeds up. It takes all other rules and kernels from its base, and has no layout schedule.
  Isa base;
  /// Its bit in an IsaSet. Compiled programs hold this number, so it never changes.
  int bit;
  Features features = {};
  /// As a Halide target spells them.
  const char* halide_features = "";
  int vector_bytes;
  int vector_registers;
  unsigned capabilities = 0;
};

/// The first row of an architecture is its baseline. Of the rows that a CPU can run, a later one is
/// preferred.
inline constexpr IsaRow kIsas[] = {
    {.isa = Isa::generic,
     .name = "generic",
     .architecture = Architecture::riscv_64,
     .base = Isa::generic,
     .bit = 0,
     .vector_bytes = 4,
     .vector_registers = 32},
    {.isa = Isa::sse2,
     .name = "sse2",
     .architecture = Architecture::x86_64,
     .base = Isa::sse2,
     .bit = 1,
     .vector_bytes = 16,
     .vector_registers = 16,
     .capabilities = kStreamingStores},
    {.isa = Isa::avx2,
     .name = "avx2",
     .architecture = Architecture::x86_64,
     .base = Isa::avx2,
     .bit = 2,
     .features = kHaswell,
     .halide_features = "sse41-avx-avx2-fma-f16c",
     .vector_bytes = 32,
     .vector_registers = 16,
     .capabilities = kSlowMaskedStore | kStreamingStores | kBytePairProduct},
    {.isa = Isa::avx512,
     .name = "avx512",
     .architecture = Architecture::x86_64,
     .base = Isa::avx512,
     .bit = 3,
     .features = kSkylakeServer,
     .halide_features = "sse41-avx-avx2-fma-f16c-avx512-avx512_skylake",
     .vector_bytes = 64,
     .vector_registers = 32,
     .capabilities = kMasksAnyElement | kStreamingStores},
    // Halide has no feature for VNNI or BF16 alone, so these two are compiled as Zen 4.
    {.isa = Isa::avx512_vnni,
     .name = "avx512_vnni",
     .architecture = Architecture::x86_64,
     .base = Isa::avx512,
     .bit = 4,
     .features = kSkylakeServer.with({feature::avx512_vnni}),
     .halide_features = "sse41-avx-avx2-fma-f16c-avx512-avx512_skylake-avx512_zen4",
     .vector_bytes = 64,
     .vector_registers = 32,
     .capabilities = kMasksAnyElement | kHalideAllowsMore | kMixedByteDotProduct},
    {.isa = Isa::avx512_bf16,
     .name = "avx512_bf16",
     .architecture = Architecture::x86_64,
     .base = Isa::avx512_vnni,
     .bit = 5,
     .features = kSkylakeServer.with({feature::avx512_vnni, feature::avx512_bf16}),
     .halide_features = "sse41-avx-avx2-fma-f16c-avx512-avx512_skylake-avx512_zen4",
     .vector_bytes = 64,
     .vector_registers = 32,
     .capabilities = kMasksAnyElement | kHalideAllowsMore | kMixedByteDotProduct | kBf16DotProduct},
    {.isa = Isa::neon,
     .name = "neon",
     .architecture = Architecture::arm_64,
     .base = Isa::neon,
     .bit = 6,
     .vector_bytes = 16,
     .vector_registers = 32,
     .capabilities = kMultipliesByLane | kF16ConversionsOnly | kStreamingStores},
    {.isa = Isa::neon_dotprod,
     .name = "neon_dotprod",
     .architecture = Architecture::arm_64,
     .base = Isa::neon,
     .bit = 7,
     .features = Features().with({feature::dotprod}),
     .halide_features = "arm_dot_prod",
     .vector_bytes = 16,
     .vector_registers = 32,
     .capabilities = kMultipliesByLane | kSignedByteDotProduct},
    // Halide has no feature for i8mm alone, so this is compiled as Armv8.6, whose rdm and fcma LLVM may
    // select.
    {.isa = Isa::neon_i8mm,
     .name = "neon_i8mm",
     .architecture = Architecture::arm_64,
     .base = Isa::neon_dotprod,
     .bit = 10,
     .features = Features().with({feature::dotprod, feature::i8mm, feature::rdm, feature::fcma}),
     .halide_features = "arm_dot_prod-armv86a",
     .vector_bytes = 16,
     .vector_registers = 32,
     .capabilities = kMultipliesByLane | kHalideAllowsMore | kSignedByteDotProduct | kByteMatrixProduct},
    // 16 bytes is the least that the V extension allows. The kernels are right at any length.
    {.isa = Isa::rvv,
     .name = "rvv",
     .architecture = Architecture::riscv_64,
     .base = Isa::rvv,
     .bit = 8,
     .features = Features().with({feature::vector, feature::vector_1_0}),
     .halide_features = "rvv",
     .vector_bytes = 16,
     .vector_registers = 32},
    // These are right at any length from 32 bytes.
    {.isa = Isa::rvv256,
     .name = "rvv256",
     .architecture = Architecture::riscv_64,
     .base = Isa::rvv256,
     .bit = 11,
     .features = Features().with({feature::vector, feature::vector_1_0, feature::vector_256}),
     .halide_features = "rvv-vector_bits_256",
     .vector_bytes = 32,
     .vector_registers = 32},
    {.isa = Isa::simd128,
     .name = "simd128",
     .architecture = Architecture::wasm_32,
     .base = Isa::simd128,
     .bit = 9,
     .halide_features = "wasm_simd128",
     .vector_bytes = 16,
     .vector_registers = 16},
};

}  // namespace tilewright::detail
