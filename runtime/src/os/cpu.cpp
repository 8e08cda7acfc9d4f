#include "os/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__APPLE__)
#include "os/apple.h"
#elif defined(__aarch64__) || defined(__riscv)
#include <sys/auxv.h>
#endif

namespace tilewright::detail::os {

#if defined(__x86_64__)

namespace {

struct Registers {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
};

/// All zeros for a leaf that the CPU lacks.
Registers cpuid(unsigned leaf, unsigned subleaf = 0) {
  Registers answer;
  __get_cpuid_count(leaf, subleaf, &answer.eax, &answer.ebx, &answer.ecx, &answer.edx);
  return answer;
}

}  // namespace

Features cpu_features() {
  using enum FeatureWord;
  const Registers leaf_7 = cpuid(7);
  Features features;
  features[cpuid_1_ecx] = cpuid(1).ecx;
  features[cpuid_7_ebx] = leaf_7.ebx;
  features[cpuid_7_ecx] = leaf_7.ecx;
  features[cpuid_7_edx] = leaf_7.edx;
  if (leaf_7.eax >= 1) features[cpuid_7_1_eax] = cpuid(7, 1).eax;  // eax is the last subleaf
  features[cpuid_80000001_ecx] = cpuid(0x80000001).ecx;
  // xgetbv is an illegal instruction unless the operating system has turned it on.
  if ((features[cpuid_1_ecx] & bit_OSXSAVE) != 0)
    asm volatile("xgetbv" : "=a"(features[xcr0]) : "c"(0) : "edx");
  return features;
}

Cpu identify_cpu() {
  const unsigned vendor = cpuid(0).ebx;
  return x86_family(vendor == signature_AMD_ebx     ? Vendor::amd
                    : vendor == signature_INTEL_ebx ? Vendor::intel
                                                    : Vendor::other,
                    cpuid(1).eax);
}

#elif defined(__APPLE__)

Features cpu_features() {
  // The first Apple silicon Macs have these.
  const Features all = Features().with({feature::dotprod, feature::rdm, feature::fcma});
  return sysctl_number("hw.optional.arm.FEAT_I8MM") != 0 ? all.with({feature::i8mm}) : all;
}

Cpu identify_cpu() { return Cpu::other; }

#elif defined(__aarch64__)

Features cpu_features() {
  Features features;
  features[FeatureWord::arm_hwcap] = static_cast<std::uint32_t>(getauxval(AT_HWCAP));
  features[FeatureWord::arm_hwcap2] = static_cast<std::uint32_t>(getauxval(AT_HWCAP2));
  return features;
}

Cpu identify_cpu() {
  std::uint64_t midr = 0;
  // Linux answers for this register if it says so.
  if ((getauxval(AT_HWCAP) & HWCAP_CPUID) != 0) asm volatile("mrs %0, midr_el1" : "=r"(midr));
  return arm_family(midr);
}

#elif defined(__riscv)

Features cpu_features() {
  Features features;
  features[FeatureWord::riscv_hwcap] = static_cast<std::uint32_t>(getauxval(AT_HWCAP));
  if (!features.has(feature::vector)) return features;
  // Boards with the 0.7.1 draft report V too, and their kernels are too old to be asked for the version. The
  // draft has this instruction, but not this setting, which it marks as illegal in the sign bit of vtype.
  long vtype = 0;
  asm volatile(
      ".insn i 0x57, 7, %0, zero, 0xc0\n"  // vsetvli %0, zero, e8, m1, ta, ma
      "csrr %0, 0xc21"
      : "=r"(vtype));
  features[FeatureWord::riscv_vtype] = vtype > 0 ? static_cast<std::uint32_t>(vtype) : 0;
  if (vtype <= 0) return features;
  long bytes = 0;
  asm volatile("csrr %0, 0xc22" : "=r"(bytes));  // vlenb, which is a power of two
  features[FeatureWord::riscv_vector_bytes] = static_cast<std::uint32_t>(2 * bytes - 1);
  return features;
}

Cpu identify_cpu() { return Cpu::other; }

#else

Features cpu_features() { return {}; }
Cpu identify_cpu() { return Cpu::other; }

#endif

}  // namespace tilewright::detail::os
