// What each CPU would run, decided from its features alone, so on any machine.
#include "contract/isa.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace tilewright::detail {
namespace {

using enum Architecture;

std::string names(IsaSet set) {
  std::string list;
  for (const IsaRow& row : kIsas) {
    if (contains(set, row.isa)) list += (list.empty() ? "" : " ") + std::string(row.name);
  }
  return list;
}

struct X86 {
  std::uint32_t leaf_1_ecx = 0;
  std::uint32_t leaf_7_ebx = 0;
  std::uint32_t leaf_7_ecx = 0;
  std::uint32_t leaf_7_1_eax = 0;
  std::uint32_t extended_ecx = 0;
  std::uint32_t xcr0 = 0;

  Features features() const {
    Features all;
    all[FeatureWord::cpuid_1_ecx] = leaf_1_ecx;
    all[FeatureWord::cpuid_7_ebx] = leaf_7_ebx;
    all[FeatureWord::cpuid_7_ecx] = leaf_7_ecx;
    all[FeatureWord::cpuid_7_1_eax] = leaf_7_1_eax;
    all[FeatureWord::cpuid_80000001_ecx] = extended_ecx;
    all[FeatureWord::xcr0] = xcr0;
    return all;
  }
  std::string runs() const { return names(runnable_isas(x86_64, features())); }
};

// Whole registers of each kind of CPU, written as numbers so that they share no bit position with the table.
constexpr X86 kNehalem = {0x0098e3bd, 0, 0, 0, 0x1, 0};
constexpr X86 kIvyBridge = {0x7fbae3ff, 0x00000281, 0, 0, 0x1, 0x7};
constexpr X86 kPiledriver = {0x3e98320b, 0x00000008, 0, 0, 0x01ebbfff, 0x7};  // FMA, but no AVX2
constexpr X86 kHaswellCpu = {0x7ffafbff, 0x000027ab, 0, 0, 0x21, 0x7};
constexpr X86 kAlderLake = {0x7ffafbff, 0x239ca7eb, 0x98c027ac, 0x00400810, 0x121, 0x207};
constexpr X86 kKnightsLanding = {0x7ff8f3bf, 0x1c0d23ab, 0x1,
                                 0,          0x121,      0xe7};  // AVX-512 without BW, DQ or VL
constexpr X86 kSkylakeX = {0x7ffefbff, 0xd39ffffb, 0x8, 0, 0x121, 0x2ff};
constexpr X86 kCascadeLake = {0x7ffefbff, 0xd39ffffb, 0x808, 0, 0x121, 0x2ff};
constexpr X86 kCooperLake = {0x7ffefbff, 0xd39ffffb, 0x808, 0x20, 0x121, 0x2ff};

TEST(Selection, EachX86CpuRunsWhatItHas) {
  EXPECT_EQ(kNehalem.runs(), "sse2");
  EXPECT_EQ(kIvyBridge.runs(), "sse2");
  EXPECT_EQ(kPiledriver.runs(), "sse2");
  EXPECT_EQ(kHaswellCpu.runs(), "sse2 avx2");
  EXPECT_EQ(kAlderLake.runs(), "sse2 avx2");
  EXPECT_EQ(kKnightsLanding.runs(), "sse2 avx2");
  EXPECT_EQ(kSkylakeX.runs(), "sse2 avx2 avx512");
  EXPECT_EQ(kCascadeLake.runs(), "sse2 avx2 avx512 avx512_vnni");
  EXPECT_EQ(kCooperLake.runs(), "sse2 avx2 avx512 avx512_vnni avx512_bf16");
}

TEST(Selection, RegistersThatTheSystemDoesNotSaveAreNotUsed) {
  X86 cpu = kCooperLake;
  for (const auto& [saved, expected] :
       {std::pair{0x67, "sse2 avx2"}, {0x7, "sse2 avx2"}, {0x3, "sse2"}, {0, "sse2"}}) {
    cpu.xcr0 = saved;
    EXPECT_EQ(cpu.runs(), expected) << saved;
  }
}

TEST(Selection, AHypervisorMayHideOneFeature) {
  const auto without = [](std::uint32_t X86::* word, int bit) {
    X86 cpu = kCooperLake;
    cpu.*word &= ~(1U << bit);
    return cpu.runs();
  };
  for (const int bit : {12, 22, 28, 29}) EXPECT_EQ(without(&X86::leaf_1_ecx, bit), "sse2") << bit;
  for (const int bit : {3, 5, 8}) EXPECT_EQ(without(&X86::leaf_7_ebx, bit), "sse2") << bit;
  EXPECT_EQ(without(&X86::extended_ecx, 5), "sse2");
  for (const int bit : {16, 17, 28, 30, 31}) EXPECT_EQ(without(&X86::leaf_7_ebx, bit), "sse2 avx2") << bit;
  EXPECT_EQ(without(&X86::leaf_7_ecx, 11), "sse2 avx2 avx512");
}

TEST(Selection, OtherArchitectures) {
  const auto runs = [](Architecture architecture, FeatureWord word, std::uint32_t bits) {
    Features features;
    features[word] = bits;
    return names(runnable_isas(architecture, features));
  };
  EXPECT_EQ(runs(arm_64, FeatureWord::arm_hwcap, 0x8ff), "neon");
  EXPECT_EQ(runs(arm_64, FeatureWord::arm_hwcap, 0x10119fff), "neon neon_dotprod");
  Features neoverse_v1;
  neoverse_v1[FeatureWord::arm_hwcap] = 0xdfffffff;
  neoverse_v1[FeatureWord::arm_hwcap2] = 0x1f201;
  EXPECT_EQ(names(runnable_isas(arm_64, neoverse_v1)), "neon neon_dotprod neon_i8mm");
  EXPECT_EQ(runs(arm_64, FeatureWord::arm_hwcap2, 0x1f201), "neon") << "i8mm without dot products";
  EXPECT_EQ(runs(riscv_64, FeatureWord::riscv_hwcap, 0x112d), "generic");
  EXPECT_EQ(runs(riscv_64, FeatureWord::riscv_hwcap, 0x20112d), "generic") << "the 0.7.1 draft of V";
  Features ratified;
  ratified[FeatureWord::riscv_hwcap] = 0x20112d;
  ratified[FeatureWord::riscv_vtype] = 0xc0;
  EXPECT_EQ(names(runnable_isas(riscv_64, ratified)), "generic rvv");
  for (const auto& [bytes, sets] :
       {std::pair{16, "generic rvv"}, {32, "generic rvv rvv256"}, {128, "generic rvv rvv256"}}) {
    ratified[FeatureWord::riscv_vector_bytes] = 2 * bytes - 1;
    EXPECT_EQ(names(runnable_isas(riscv_64, ratified)), sets);
  }
  EXPECT_EQ(names(allowed_isas(riscv_64, "rvv")), "generic rvv");
  EXPECT_EQ(names(runnable_isas(wasm_32, {})), "simd128");
}

TEST(Selection, ACapAllowsItsInstructionSetAndThoseBelow) {
  EXPECT_EQ(names(allowed_isas(x86_64, "avx512")), "sse2 avx2 avx512");
  EXPECT_EQ(names(allowed_isas(x86_64, "AVX2")), "sse2 avx2");
  EXPECT_EQ(names(allowed_isas(x86_64, "generic")), "sse2");
  EXPECT_EQ(names(allowed_isas(arm_64, "Generic")), "neon");
  EXPECT_EQ(names(allowed_isas(arm_64, "neon_dotprod")), "neon neon_dotprod");
  EXPECT_EQ(names(allowed_isas(riscv_64, "generic")), "generic");
  for (const char* unknown : {"neon", "avx", "avx2 ", "avx512_"})
    EXPECT_EQ(allowed_isas(x86_64, unknown), 0U);
  for (const IsaRow& row : kIsas) {
    EXPECT_EQ(best_isa(allowed_isas(row.architecture, row.name)), &row);
    EXPECT_TRUE(
        contains(allowed_isas(row.architecture, "") & allowed_isas(row.architecture, nullptr), row.isa));
  }
  EXPECT_EQ(best_isa(0), nullptr);
}

TEST(Selection, AnyCpuRunsABaselineAndTheBaseOfEachExtension) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    Features features;
    // Most bits are set, so that rows which need many features can run.
    for (std::uint32_t& word : features.words) {
      for (int draw = 0; draw < 4; ++draw) word |= random();
    }
    for (const IsaRow& row : kIsas) {
      const IsaSet set = runnable_isas(row.architecture, features);
      ASSERT_EQ(best_isa(set)->architecture, row.architecture);
      ASSERT_TRUE(!contains(set, row.isa) || contains(set, row.base)) << row.name;
    }
  }
}

#if defined(__x86_64__)
/// The compiler's own detection knows only Intel's and AMD's CPUs.
TEST(Selection, ThisCpuAgreesWithTheCompiler) {
  if (!__builtin_cpu_is("intel") && !__builtin_cpu_is("amd")) GTEST_SKIP() << "another vendor";
  EXPECT_EQ(contains(hardware_isas(), Isa::avx2),
            __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
  EXPECT_EQ(contains(hardware_isas(), Isa::avx512), __builtin_cpu_supports("avx512vl") != 0);
  EXPECT_EQ(contains(hardware_isas(), Isa::avx512_vnni), __builtin_cpu_supports("avx512vnni") != 0);
  EXPECT_EQ(contains(hardware_isas(), Isa::avx512_bf16), __builtin_cpu_supports("avx512bf16") != 0);
}
#endif

}  // namespace
}  // namespace tilewright::detail
