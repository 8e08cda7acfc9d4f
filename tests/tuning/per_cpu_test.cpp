// Per-CPU schedules: which family a CPU is, which rules that gives it, and which entry the runtime takes.
#include <gmock/gmock.h>

#include "contract/matmul_table.h"
#include "rules/matmul_rules.h"

namespace tilewright::gen {
namespace {

using detail::Cpu;
using detail::Vendor;
using testing::ElementsAre;
using enum ElementType;

MatmulRules with_tuned(const std::string& rules, Cpu cpu, const char* isa = "avx512") {
  ScheduleFolder folder = stock_schedule;
  folder.tuned = {parse_schedule("format = 1\n" + rules, "tuned.toml")};
  return {folder, find_machine("x86-64-linux", isa), {f32, f32, f32}, cpu};
}

TEST(PerCpu, SignaturesGiveFamilies) {
  EXPECT_EQ(x86_family(Vendor::amd, 0x00830f10), Cpu::zen2);
  EXPECT_EQ(x86_family(Vendor::amd, 0x00a00f11), Cpu::zen3);
  EXPECT_EQ(x86_family(Vendor::amd, 0x00a10f11), Cpu::zen4);
  EXPECT_EQ(x86_family(Vendor::amd, 0x00b00f21), Cpu::zen5);
  EXPECT_EQ(x86_family(Vendor::intel, 0x00050657), Cpu::skylake_server);
  EXPECT_EQ(x86_family(Vendor::intel, 0x000806f8), Cpu::sapphire_rapids);
  EXPECT_EQ(x86_family(Vendor::intel, 0x00000600), Cpu::other);
  EXPECT_EQ(x86_family(Vendor::other, 0x00050657), Cpu::other);
  EXPECT_EQ(detail::arm_family(0x413fd0c1), Cpu::neoverse_n1);
  EXPECT_EQ(detail::arm_family(0x513fd0c1), Cpu::other);
}

TEST(PerCpu, ATunedRuleGoesFirstOnItsFamilyAlone) {
  const std::string rule = "[[matmul]]\nwhen = { cpu = 'Zen4', isa = 'avx512', m = 77 }\nblock = [6, 64, 9]";
  const std::size_t stock = with_tuned("", Cpu::other).stock().size();
  EXPECT_THAT(with_tuned(rule, Cpu::other).tuned_cpus(), testing::Contains(Cpu::zen4));
  EXPECT_EQ(with_tuned(rule, Cpu::zen3).stock().size(), stock);
  EXPECT_FALSE(with_tuned(rule, Cpu::other, "avx2").tuned_cpus().contains(Cpu::zen4));
  const std::vector<MatmulSchedule> tuned = with_tuned(rule, Cpu::zen4).stock();
  EXPECT_EQ(tuned.size(), stock + 1);
  EXPECT_THAT(tuned.front().rule.block, ElementsAre(6, 64, 9));
}

TEST(PerCpu, ARuleForAnExtensionIsNotLost) {
  EXPECT_FALSE(with_tuned("", Cpu::other, "avx512_vnni").has_own_rules());
  EXPECT_TRUE(with_tuned("[[matmul]]\nwhen = { isa = 'avx512_vnni', m = 7 }", Cpu::other, "avx512_vnni")
                  .has_own_rules());
}

TEST(PerCpu, AnUnknownFamilyIsRefused) {
  EXPECT_THAT([] { with_tuned("[[matmul]]\nwhen = { cpu = 'zen9' }", Cpu::other); },
              testing::ThrowsMessage<ScheduleError>(
                  testing::HasSubstr("tuned.toml:3:16: error: cpu has \"zen9\", but takes zen,")));
}

TEST(PerCpu, TheRuntimeTakesItsFamilysEntry) {
  const Isa isa = detail::best_isa(detail::usable_isas())->isa;
  const detail::MatmulEntry entries[] = {{isa, f32, {}, nullptr, nullptr, Cpu::zen2},
                                         {isa, f32, {}, nullptr, nullptr}};
  const detail::MatmulTable table = {f32, entries, {}};
  const Cpu real = detail::cpu_family();
  set_cpu_family(Cpu::zen2);
  EXPECT_EQ(table.find(f32), &entries[0]);
  set_cpu_family(Cpu::zen3);
  EXPECT_EQ(table.find(f32), &entries[1]);
  set_cpu_family(real);
}

}  // namespace
}  // namespace tilewright::gen
