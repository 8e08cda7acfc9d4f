// The check that a kernel uses only the instructions of its instruction set.
#include "kernels/instruction_check.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "halide/kernel_builder.h"
#include "halide/module.h"
#include "kernels/object_file.h"

namespace tilewright::gen {
namespace {

bool allows(Isa isa, const std::string& line) {
  try {
    check_instructions("kernel:\n\t" + line + "\n", isa);
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

TEST(InstructionCheck, RefusesWhatOnlyZen4Has) {
  for (const Isa isa : {Isa::avx512_vnni, Isa::avx512_bf16}) {
    for (const char* line :
         {"vpdpbusd\t%zmm1, %zmm2, %zmm3", "vpermw\t%zmm1, %zmm2, %zmm3", "vpermt2d\t%zmm1, %zmm2, %zmm3",
          "vpcompressd\t%zmm1, %zmm2 {%k1}", "vpmaddwd\t%zmm1, %zmm2, %zmm3", "popcntq\t%rax, %rax",
          "shlq\t$2, %rax", "vpextrq\t$1, %xmm0, %rax", "vmovntdq\t%zmm0, (%rdi)"}) {
      EXPECT_TRUE(allows(isa, line)) << line;
    }
    for (const char* line :
         {"vpermb\t%zmm1, %zmm2, %zmm3", "vpermt2b\t%zmm1, %zmm2, %zmm3", "vpshldd\t$3, %zmm1, %zmm2, %zmm3",
          "vpcompressb\t%zmm1, %zmm2 {%k1}", "vpopcntd\t%zmm1, %zmm2", "vpmadd52luq\t%zmm1, %zmm2, %zmm3",
          "vgf2p8affineqb\t$0, %zmm1, %zmm2, %zmm3", "extrq\t$0, $8, %xmm0", "movntss\t%xmm0, (%rdi)"}) {
      EXPECT_FALSE(allows(isa, line)) << line;
    }
  }
}

TEST(InstructionCheck, AllowsBf16OnlyWhereTheCpuIsAskedForIt) {
  for (const char* line : {"vdpbf16ps\t%zmm1, %zmm2, %zmm3", "vcvtneps2bf16\t%zmm1, %ymm2"}) {
    EXPECT_TRUE(allows(Isa::avx512_bf16, line)) << line;
    EXPECT_FALSE(allows(Isa::avx512_vnni, line)) << line;
  }
  EXPECT_TRUE(allows(Isa::avx512_vnni, "callq\tconvert_bf16_f32"));
}

TEST(InstructionCheck, TakesOnlyI8mmFromArmv86) {
  for (const char* line : {"smmla\tv0.4s, v1.16b, v2.16b", "frintn\tv0.4s, v1.4s", "bfi\tw0, w1, #4, #4"})
    EXPECT_TRUE(allows(Isa::neon_i8mm, line)) << line;
  for (const char* line : {"frint32z\tv0.4s, v1.4s", "bfcvtn\tv0.4h, v1.4s", "bfmmla\tv0.4s, v1.8h, v2.8h"})
    EXPECT_FALSE(allows(Isa::neon_i8mm, line)) << line;
}

TEST(InstructionCheck, LetsArmConvertF16ButNotComputeInIt) {
  for (const char* line :
       {"fcvt\ts0, h0", "fcvtl\tv0.4s, v1.4h", "fcvtl2\tv0.4s, v1.8h", "fcvtn\tv0.4h, v1.4s",
        "fcvtn2\tv0.8h, v1.4s", "ldr\th0, [x0]", "smlal\tv0.4s, v1.4h, v2.h[0]",
        "fmla\tv0.4s, v1.4s, v2.s[1]", "fmov\ts0, w8  // the high half", "fcvtl.4s\tv0, v1",
        "fmov\ts0, w8  ; the high half"}) {
    EXPECT_TRUE(allows(Isa::neon, line)) << line;
  }
  for (const char* line : {"fadd\th0, h1, h2", "fmla\tv0.8h, v1.8h, v2.8h", "fmov\th0, w8", "scvtf\th0, w0",
                           "fcvtzs\tv0.4h, v1.4h", "fmlal\tv0.4s, v1.4h, v2.4h", "fmla.8h\tv0, v1, v2"}) {
    EXPECT_FALSE(allows(Isa::neon, line)) << line;
  }
}

TEST(InstructionCheck, ReadsOnlyInstructionsAndNamesTheKernel) {
  const std::string fine = "\t.globl\tvpermb_bf16\nvpermb_bf16:  # @vpermb_bf16\n\n# vpermb\n\tretq\n";
  EXPECT_NO_THROW(check_instructions(fine, Isa::avx512_vnni));
  EXPECT_THAT(
      [&] {
        check_instructions(fine + "second:\n.LBB1_1:\n\tvpermb\t%zmm1, %zmm2, %zmm3\n", Isa::avx512_vnni);
      },
      testing::ThrowsMessage<std::runtime_error>(
          testing::StrEq("kernel second uses vpermb, which is not part of avx512_vnni")));
}

/// Counts the bits in each of 16 words, which Zen 4 does in one instruction.
void write_bit_counter(const char* isa, const std::filesystem::path& path) {
  const Machine machine = find_machine("x86-64-linux", isa);
  KernelBuilder builder;
  const Halide::Var x;
  Halide::Func counts;
  counts(x) = Halide::popcount(builder.input("words", Halide::UInt(32), 0, {{1}})(x));
  builder.output(counts, 8, {{1, 16}});
  counts.vectorize(x);
  write_object(make_module("bits", machine, {builder.lower("count_bits", machine)}), machine, path);
}

TEST(InstructionCheck, ARefusedKernelLeavesNoFile) {
  namespace fs = std::filesystem;
  const fs::path folder = fs::path(testing::TempDir()) / ("objects" + std::to_string(std::random_device()()));
  ASSERT_TRUE(fs::create_directory(folder));
  EXPECT_THAT([&] { write_bit_counter("avx512_vnni", folder / "bits.o"); },
              testing::ThrowsMessage<std::runtime_error>(
                  testing::StrEq("kernel count_bits uses vpopcntd, which is not part of avx512_vnni")));
  EXPECT_TRUE(fs::is_empty(folder));
  write_bit_counter("avx512", folder / "bits.o");
  EXPECT_GT(fs::file_size(folder / "bits.o"), 0U);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace tilewright::gen
