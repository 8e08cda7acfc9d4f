// Reading [[matmul]] rules: what a key that is left out becomes, and what is refused where.
#include <gmock/gmock.h>

#include <cstring>

#include "contract/blocking.h"
#include "rules/matmul_rules.h"

namespace tilewright::gen {
namespace {

using detail::KernelKind;
using testing::ElementsAre;
using enum ElementType;

MatmulSchedule resolve(const std::string& keys, const char* isa = "avx512",
                       MatmulTypes types = {f32, f32, f32}, const StaticExtents& extents = {}) {
  const Section file = parse_schedule("format = 1\n[[matmul]]\n" + keys, "s.toml");
  return MatmulRules(stock_schedule, find_machine("x86-64-linux", isa), types)
      .resolve(read_matmul_keys(file).front(), extents);
}

template <class Size>
std::vector<int> first(const Size* sizes, int count) {
  return {sizes, sizes + count};
}

TEST(MatmulRules, AnEmptyRuleIsTheGeneralOne) {
  for (const Machine& machine : all_machines()) {
    for (const ElementType rhs : {f32, f64, f16, bf16, i8}) {
      for (const MatmulTypes& types : stock_types(rhs)) {
        const MatmulRules rules(stock_schedule, machine, types);
        const detail::MatmulRule empty = rules.resolve({}).rule;
        EXPECT_EQ(std::memcmp(&empty, &rules.stock().back().rule, sizeof empty), 0)
            << machine.isa_name() << " " << name_of(rhs);
      }
    }
  }
}

const MatmulTypes kQ5K = block_matmul_types(i8, codings_of(BlockFormat::q5_k).front());

TEST(MatmulRules, OnlyARuleThatNamesBlocksIsForThem) {
  const auto applies = [](const std::string& when, const MatmulTypes& types) {
    return MatmulRules(stock_schedule, find_machine("x86-64-linux", "avx2"), types)
        .applies(read_matmul_keys(parse_rules("[[matmul]]\nwhen = { " + when + " }")).front());
  };
  for (const char* when :
       {"types = 'q5_k'", "types = 'I8xQ5_K'", "types = 'blocks'", "types = 'i8xblocks'"}) {
    EXPECT_TRUE(applies(when, kQ5K)) << when;
    EXPECT_FALSE(applies(when, {i8, u8, i32})) << when;
  }
  for (const char* when : {"m = 1", "types = 'u8'", "types = 'q5_0'", "types = 'f32xq5_k'"})
    EXPECT_FALSE(applies(when, kQ5K)) << when;
}

TEST(MatmulRules, BlockRulesRefuseWhatTheFormatFixes) {
  const std::pair<const char*, const char*> cases[] = {
      {"tile = [4, 16, 32]", "write 1"},
      {"tile = [4, 24, 1]", "a multiple of 16"},
      {"kernels = { columns = [32, 8] }", "end in 16"},
      {"kernels = { rows = [32, 1], columns = [32, 16] }", "512 sums; 32x32 is more"},
      {"kernels = { lanes = 32 }", "at most 16, not 32"},
      {"when = { types = 'f16xq5_k' }", R"("i8x" or "f32x")"},
      {"rhs = { pack = 'whole' }", "rhs.pack"},
      {"rhs = { layout = 'NKkn' }", "no layout"},
      {"lhs = { pack = 'block' }", "no pack"},
      {"rhs = { pack = 'edges' }", "prefetch.lines = 0 or prefetch.ahead above 0"},
      {"prefetch = { lines = 2, ahead = 3 }", "prefetch.ahead = 0, but the rule has or inherits 2 and 3"},
  };
  for (const auto& one : cases) {
    EXPECT_THAT([&] { resolve(one.first, "avx2", kQ5K); },
                testing::ThrowsMessage<ScheduleError>(testing::HasSubstr(one.second)))
        << one.first;
  }
}

TEST(MatmulRules, BlockRulesPassOverDefaultsThatDoNotSuitThem) {
  const ScheduleFolder folder = [](const std::string& name) {
    return name != "defaults.toml" ? stock_schedule(name)
                                   : parse_rules(
                                         "[[matmul]]\nlhs = { pack = 'block' }\nrhs = { pack = 'whole', fuse "
                                         "= true }\nthreads = { grain = 77 }");
  };
  const detail::MatmulRule rule =
      MatmulRules(folder, find_machine("x86-64-linux", "avx2"), kQ5K).stock().back().rule;
  EXPECT_EQ(rule.thread_grain, 77);
  EXPECT_EQ(rule.rhs.pack, detail::PackLevel::block);
}

TEST(MatmulRules, ATileBringsItsOwnKernels) {
  const detail::MatmulRule wide = resolve("tile = [12, 128, 1]").rule;
  EXPECT_THAT(first(wide.rows, wide.row_sizes), ElementsAre(6, 4, 2, 1));
  EXPECT_THAT(first(wide.columns, wide.column_sizes), ElementsAre(64, 64, 48, 32, 16));
  EXPECT_THAT(first(wide.least_columns, wide.column_sizes), ElementsAre(64, 49, 33, 17, 1));
  const detail::MatmulRule odd = resolve("tile = [2, 3, 4]").rule;
  EXPECT_THAT(first(odd.least_columns, odd.column_sizes), ElementsAre(3, 2, 1));
}

std::pair<int, int> largest_kernel(const MatmulSchedule& schedule) {
  return {schedule.rule.rows[0], schedule.rule.columns[0]};
}

TEST(MatmulRules, EachLimitOfTheDefaultKernelsBinds) {
  const auto largest = [](const std::string& tile, const std::string& limits) {
    return largest_kernel(resolve(tile + "\ndefault_kernels = { " + limits + " }"));
  };
  EXPECT_EQ(largest("tile = [12, 128, 1]", "sums_percent = 40"), std::pair(6, 32));
  EXPECT_EQ(largest("tile = [12, 128, 1]", "max_side = 3"), std::pair(3, 64));
  EXPECT_EQ(largest("tile = [12, 128, 1]", "reserve = [3, 4]"), std::pair(3, 128));
  EXPECT_EQ(largest("tile = [1, 256, 1]", "row_percent = 25"), std::pair(1, 128));
  EXPECT_EQ(largest("tile = [48, 48, 16]\nvectorize = 'k'", "reserve = [6, 8]"), std::pair(3, 8));
  EXPECT_EQ(largest("tile = [12, 128, 1]", "sums_percent = 1"), std::pair(1, 16));
}

TEST(MatmulRules, DefaultsThatLackTheLaterKeysKeepTheirKernels) {
  const ScheduleFolder folder = [](const std::string& name) {
    return name == "defaults.toml" ? parse_rules("[[matmul]]\ntile = [4, 8, 1]") : stock_schedule(name);
  };
  const MatmulRules rules(folder, find_machine("x86-64-linux", "avx512"), {f32, f32, f32});
  const auto largest = [&](const std::string& keys) {
    return largest_kernel(rules.resolve(read_matmul_keys(parse_rules("[[matmul]]\n" + keys)).front()));
  };
  EXPECT_EQ(largest("tile = [12, 128, 1]"), std::pair(6, 64));
  EXPECT_EQ(largest("tile = [1, 768, 1]"), std::pair(1, 256));
  EXPECT_EQ(largest("tile = [48, 16, 1]"), std::pair(8, 16));
  EXPECT_EQ(largest("tile = [48, 48, 16]\nvectorize = 'k'"), std::pair(6, 4));
}

TEST(MatmulRules, TheCopyFactorBoundsACopyThatTheStridesForce) {
  // These kernels need k to be adjacent, and the lhs is transposed. A row of the copy has 1024 bytes.
  detail::MatmulRule rule =
      resolve(
          "tile = [4, 4, 16]\nvectorize = 'k'\nblock = [0, 0, 256]\nsums_bytes = 16384\n"
          "lhs = { pack = 'edges', copy_factor = 4 }")
          .rule;
  detail::Contraction contraction;
  std::ranges::fill(contraction.extent, 1024);
  contraction.lhs = contraction.rhs = {0, f32, false, {1}, {1024}};
  contraction.out = {0, f32, false, {1024}, {1}};
  EXPECT_EQ(detail::Blocking(contraction, rule, 1).block[detail::kM], 64);
  rule.lhs_copy_factor = 0;  // as in a program that was compiled before there was such a key
  EXPECT_EQ(detail::Blocking(contraction, rule, 1).block[detail::kM], 32);
}

TEST(MatmulRules, ThreadsShareWideTilesEvenly) {
  const detail::MatmulRule rule =
      resolve(
          "tile = [1, 4032, 1]\nkernels = { rows = [1], columns = [64, 16] }\n"
          "block = [0, 0, 0]\nrhs = { pack = 'edges' }\nthreads = { grain = 1, pieces = 1 }")
          .rule;
  for (const std::int64_t n : {4096, 8064, 8192, 11008, 49152}) {
    detail::Contraction contraction;
    std::ranges::copy(std::array<std::int64_t, 3>{1, n, 256}, contraction.extent);
    contraction.lhs = {0, f32, false, {256}, {1}};
    contraction.rhs = contraction.out.emplace(detail::Operand{0, f32, false, {n}, {1}});
    for (const int threads : {2, 3, 8}) {
      const detail::Blocking blocking(contraction, rule, threads);
      EXPECT_EQ(blocking.workers, threads) << n;
      EXPECT_LE(blocking.piece[detail::kN] * threads, n + n / 10) << n << " on " << threads;
    }
  }
}

TEST(MatmulRules, LayoutsAndTypesChooseTheKind) {
  EXPECT_EQ(resolve("tile = [8, 16, 4]").rule.kind, KernelKind::rows);
  EXPECT_EQ(resolve("tile = [8, 16, 4]\nrhs = { layout = 'NKnk' }").rule.kind, KernelKind::interleaved);
  EXPECT_EQ(resolve("", "avx512_bf16", {bf16, bf16, f32}).rule.kind, KernelKind::dot);
  EXPECT_EQ(resolve("", "avx512_vnni", {bf16, bf16, f32}).rule.kind, KernelKind::interleaved);
  EXPECT_EQ(resolve("", "avx512_bf16", {i8, i8, i32}).machine.isa, Isa::avx512_vnni);
  EXPECT_EQ(resolve("", "avx512_bf16", {i8, i8, i32}).rule.kernel_lhs, u8);
  EXPECT_EQ(resolve("", "avx512_bf16", {i8, i8, i64}).rule.kernel_lhs, i8);
}

TEST(MatmulRules, ARuleCanWidenBf16AndReadTheSamePackedRhs) {
  const detail::MatmulRule dot = resolve("", "avx512_bf16", {bf16, bf16, f32}).rule;
  const detail::MatmulRule widening = resolve("lhs = { as = 'f32' }", "avx512_bf16", {bf16, bf16, f32}).rule;
  EXPECT_EQ(widening.kind, KernelKind::interleaved);
  EXPECT_EQ(packed_layout_of(widening, bf16, 100, 100), packed_layout_of(dot, bf16, 100, 100));
}

TEST(MatmulRules, SharesOfTheCachesLimitTheBlocks) {
  detail::Contraction contraction;
  std::ranges::fill(contraction.extent, 1 << 14);
  contraction.lhs = contraction.rhs = contraction.out.emplace(detail::Operand{0, f32, false, {1 << 14}, {1}});
  contraction.prepacked = true;  // so that no sums are kept for chains
  const auto block = [&](const std::string& keys) {
    const detail::Blocking blocking(contraction, resolve("tile = [16, 64, 1]\n" + keys).rule, 1,
                                    {32 << 10, 1 << 20});
    return std::vector(blocking.block, blocking.block + 3);
  };
  // A panel has 256 bytes for each k.
  EXPECT_THAT(block("block = [0, 0, 0]\ncache = { l1 = 50, l2 = 25 }"), ElementsAre(1 << 14, 1024, 64));
  EXPECT_THAT(block("block = [0, 0, 32]\ncache = { l1 = 50, l2 = 25 }\norder = 'MKNnm'"),
              ElementsAre(2048, 1 << 14, 32));
  EXPECT_THAT(block("block = [0, 0, 0]\ncache = { l2 = 25 }"), ElementsAre(1 << 14, 64, 1024));
  EXPECT_THAT(block("block = [0, 4096, 512]"), ElementsAre(1 << 14, 4096, 512))
      << "a block of its own ends the shares";
}

TEST(MatmulRules, AnUntiledLoopTakesItsStaticExtent) {
  EXPECT_THAT(
      resolve("tile = [2, 3, 0]\nlhs = { pack = 'tile' }", "avx2", {f32, f32, f32}, {{{}, {}, 8}}).rule.tile,
      ElementsAre(2, 3, 8));
  EXPECT_THAT(resolve("tile = [2, 3, 0]\nout = { pack = 'tile' }").rule.tile, ElementsAre(2, 3, 1));
}

TEST(MatmulRules, AnInvalidRuleIsRefusedWithItsLineAndReason) {
  const std::pair<const char*, const char*> cases[] = {
      {"tiel = [4, 8, 8]", "unknown key 'tiel'"},
      {"tile = [4, 8]", "three sizes"},
      {"tile = [4, -8, 1]", "not -8"},
      {"tile = [65536, 65536, 1]", "at most 16777216 elements"},
      {"rhs = { layout = 'NKkk' }", "\"NKkk\" but must be KNkn, KNnk, NKkn or NKnk"},
      {"lhs = { pack = 'all' }", "edges, tile, block, whole"},
      {"tile = [2, 3, 0]\nlhs = { pack = 'tile' }", "k is untiled and dynamic"},
      {"order = 'NKM'", "as in \"NKMmn\""},
      {"when = { types = 'float' }", "types has \"float\""},
      {"when = { m = [8, 1] }", "[least, most]"},
      {"when = { rhs = 'sideways' }", "plain, transposed"},
      {"when = { isa = 'avx3' }", "not an instruction set"},
      {"vectorize = 'k'", "k is 2 to 256"},
      {"cache = { l2 = 101 }", "not 101"},
      {"rhs = { panel = 128 }", "the width of a kernel"},
      {"kernels = { column = 12 }", "whole vectors"},
      {"kernels = { rows = [6, 2] }", "must end in 1"},
      {"kernels = { rows = [1, 6] }", "largest first"},
      {"kernels = { columns = [64, 24, 16] }", "multiples of 16"},
      {"kernels = { rows = [32, 1], columns = [512, 16] }", "bytes of sums"}};
  for (const auto& [keys, reason] : cases) {
    EXPECT_THAT([text = keys] { resolve(text); },
                testing::ThrowsMessage<ScheduleError>(
                    testing::AllOf(testing::StartsWith("s.toml:3:"), testing::HasSubstr(reason))));
  }
}

}  // namespace
}  // namespace tilewright::gen
